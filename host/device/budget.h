/* How many items fit in the memory that is free now. */
#pragma once

#include "base/notes.h"
#include "spec/job.h"

typedef struct {
    char device[16];                 /* empty if --free gave the memory */
    double free_bytes, usable_bytes; /* NAN if unknown; usable is what is left for items */
    int64_t items;
    bool capped;
    notes notes;
} budget;

/* `out` must be zeroed; its notes are the caller's to free, also on failure. */
trainfit_status make_budget(const job *j, budget *out, trainfit_error *err);
