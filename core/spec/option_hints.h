/* What to say of a name that is not an option. */
#pragma once

#include "base/error.h"

/* A trainer's or launcher's names for a setting, between '|' and with dashes for underscores; and
 * the options that set it here. */
typedef struct {
    const char *names, *options;
} option_hint;

extern const option_hint option_hints[];
extern const size_t option_hint_count;

/* `key` is as it was typed, and `name` in lower case with dashes. */
trainfit_status unknown_option(unsigned command, const char *key, const char *name,
                               trainfit_error *err);
