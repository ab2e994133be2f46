/* Small uses of each public function. None allocates, but through the library. */
#pragma once

#include "../support/machines.h"

#define OUTPUT "written"

typedef struct {
    const char *name;
    trainfit_status (*ask)(const char *target, const trainfit_options *options,
                           trainfit_result **out, trainfit_error *err);
    const char *command, *target, *words;
    const char *files;   /* a fuzz case, which becomes the files "first" and "second" */
    const char *machine; /* of data/machines; or "nvidia" */
    /* For a measurement: the paths, between '|', of values that never vary; or "" for its text. */
    const char *steady;
} allocation_case;

extern const allocation_case allocation_cases[];
extern const size_t allocation_case_count;
