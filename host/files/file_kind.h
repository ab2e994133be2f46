/* The kinds of file that trainfit writes, and how each is known by its content. */
#pragma once

#include "base/error.h"

typedef enum {
    PAGE_FILE,
    METRICS_FILE, /* for Prometheus */
    TRACE_FILE,
    TRACE_EVENTS_FILE,
    PROFILE_FILE,
    JSON_FILE,   /* an object of the new text's "format"; without one, with the same keys */
    CACHE_FILE,  /* in trainfit's own folder of the cache, where all but a link is its own */
    RECORD_FILE, /* which replaces nothing, not even a record */
} file_kind;

/* Refuses the regular file at `path`, which is not empty, unless it is of that kind. `name` stands
 * for it in messages. Only a JSON_FILE needs `text`, which is what would take its place. */
trainfit_status check_kind(const char *path, const char *name, file_kind kind, const char *text,
                           trainfit_error *err);
