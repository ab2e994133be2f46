/* Keys that one object gives twice. The later value is kept, as in Python. */
#pragma once

#include "base/error.h"
#include "base/notes.h"
#include "formats/json.h"

/* What to do about a key with two different values. */
typedef struct {
    const char *path;
    bool refuses;
    notes *said;        /* for a warning, or NULL */
    const char *parser; /* whose choice the warning cites */
    int warnings;
} repeat_policy;

/* Leaves each key once. Members after the first `own` are merged ones, which replace nothing. */
trainfit_status drop_repeated_keys(json_value *object, size_t own, repeat_policy *policy,
                                   trainfit_error *err);
