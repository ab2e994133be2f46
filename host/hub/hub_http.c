#include "host/hub/hub_http.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/strings.h"
#include "base/units.h"
#include "host/files/file.h"
#include "host/hub/cache.h"
#include "host/system/loader.h"

/* From libcurl's stable ABI, so that building needs none of its headers. */
enum {
    CURLOPT_NOSIGNAL = 99,
    CURLOPT_TIMEOUT_MS = 155,
    CURLOPT_WRITEDATA = 10001,
    CURLOPT_URL = 10002,
    CURLOPT_USERAGENT = 10018,
    CURLOPT_HTTPHEADER = 10023,
    CURLOPT_HEADERDATA = 10029,
    CURLOPT_CAINFO = 10065,
    CURLOPT_WRITEFUNCTION = 20011,
    CURLOPT_HEADERFUNCTION = 20079,
    CURLINFO_REDIRECT_URL = 0x10001f,
    CURLINFO_RESPONSE_CODE = 0x200002,
    CURL_GLOBAL_DEFAULT = 3
};

static struct {
    bool ready;
    int (*global_init)(long flags);
    void *(*easy_init)(void);
    int (*easy_setopt)(void *easy, int option, ...);
    int (*easy_perform)(void *easy);
    int (*easy_getinfo)(void *easy, int info, ...);
    void (*easy_cleanup)(void *easy);
    const char *(*easy_strerror)(int code);
    void *(*slist_append)(void *list, const char *text);
    void (*slist_free_all)(void *list);
} curl;

/* The library stays loaded: its TLS back end registers handlers for the process's exit. */
static void load_curl(void)
{
    void *library = load_library("", CURL_NAMES, NULL);
#define BIND(name) (*(void **)&curl.name = dlsym(library, "curl_" #name))
    curl.ready = library && BIND(global_init) && BIND(easy_init) && BIND(easy_setopt) &&
                 BIND(easy_perform) && BIND(easy_getinfo) && BIND(easy_cleanup) &&
                 BIND(easy_strerror) && BIND(slist_append) && BIND(slist_free_all) &&
                 curl.global_init(CURL_GLOBAL_DEFAULT) == 0;
#undef BIND
}

static size_t on_body(const char *bytes, size_t one, size_t count, void *context)
{
    http_reply *reply = context;
    size_t length = reply->length + one * count;
    reply->too_large = length > (size_t)(CONFIG_LIMIT_MIB * MIB);
    if (reply->too_large)
        return 0;
    if (length >= reply->capacity) {
        char *grown = realloc(reply->body, 2 * length + 1);
        if (!grown)
            return 0;
        reply->body = grown;
        reply->capacity = 2 * length + 1;
    }
    memcpy(reply->body + reply->length, bytes, one * count);
    reply->body[length] = '\0';
    reply->length = length;
    return one * count;
}

static size_t on_header(const char *bytes, size_t one, size_t count, void *context)
{
    http_reply *reply = context;
    char line[128];
    char name[32];
    snprintf(line, sizeof line, "%.*s", (int)min64((int64_t)(one * count), sizeof line - 1), bytes);
    line[strcspn(line, "\r\n")] = '\0';
    const char *value = line;
    if (!next_item(&value, ':', name, sizeof name) || !value)
        return one * count;
    value += strspn(value, " \t");
    if (strcasecmp(name, "x-error-code") == 0)
        copy_string(reply->error_code, sizeof reply->error_code, value);
    else if (strcasecmp(name, "x-repo-commit") == 0)
        copy_string(reply->commit, sizeof reply->commit, value);
    else if (strcasecmp(name, "retry-after") == 0 && !parse_number(value, &reply->retry_seconds))
        reply->retry_seconds = 0;
    return one * count;
}

/* Proxies are libcurl's own business. It does not read these, and Python's clients do. */
static const char *certificates(void)
{
    static const char *const names[] = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (variable(names[i]))
            return variable(names[i]);
    return NULL;
}

static int perform(void *easy, const char *url, void *headers, double seconds, http_reply *reply)
{
    curl.easy_setopt(easy, CURLOPT_URL, url);
    curl.easy_setopt(easy, CURLOPT_USERAGENT, "trainfit/" TRAINFIT_VERSION);
    curl.easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)fmax(1, seconds * 1000));
    curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl.easy_setopt(easy, CURLOPT_WRITEDATA, reply);
    curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl.easy_setopt(easy, CURLOPT_HEADERDATA, reply);
    if (certificates())
        curl.easy_setopt(easy, CURLOPT_CAINFO, certificates());
    int code = curl.easy_perform(easy);
    const char *location = NULL;
    curl.easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &reply->status);
    curl.easy_getinfo(easy, CURLINFO_REDIRECT_URL, &location);
    copy_string(reply->location, sizeof reply->location, location ? location : "");
    return code;
}

trainfit_status http_get(const char *url, const char *token, double seconds, http_reply *reply,
                         trainfit_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_curl);
    if (!curl.ready)
        return fail_with(err, TRAINFIT_IO, "libcurl is not installed");
    char line[URL_LENGTH];
    snprintf(line, sizeof line, "Authorization: Bearer %s", token ? token : "");
    void *headers = token ? curl.slist_append(NULL, line) : NULL;
    void *easy = headers || !token ? curl.easy_init() : NULL;
    bool started = easy != NULL;
    int code = started ? perform(easy, url, headers, seconds, reply) : 0;
    curl.easy_cleanup(easy);
    curl.slist_free_all(headers);
    if (!started)
        return out_of_memory(err);
    if (reply->too_large)
        return fail_with(err, TRAINFIT_IO, "the answer is larger than the limit of %d MiB",
                         CONFIG_LIMIT_MIB);
    return code ? fail_with(err, TRAINFIT_IO, "%s", curl.easy_strerror(code)) : TRAINFIT_OK;
}
