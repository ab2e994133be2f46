/* One HTTP GET through libcurl, which is loaded when it is first needed. */
#pragma once

#include "base/error.h"

enum { URL_LENGTH = 8192 };

#define CURL_NAMES "libcurl.so.4|libcurl-gnutls.so.4|libcurl.4.dylib"

typedef struct {
    long status;
    char *body; /* ends in a NUL, or is NULL; the caller's to free, also on failure */
    size_t length, capacity;
    bool too_large;
    char location[URL_LENGTH]; /* of a redirect, which is not followed */
    char error_code[64];       /* the Hub's X-Error-Code */
    char commit[48];           /* X-Repo-Commit */
    double retry_seconds;      /* Retry-After, or 0 */
} http_reply;

/* `reply` must be zeroed. `token` may be NULL. A message gives the cause alone. */
trainfit_status http_get(const char *url, const char *token, double seconds, http_reply *reply,
                         trainfit_error *err);
