/* What a saved plan predicts, and what it says of the job. NAN is what it does not know. */
#pragma once

#include "base/error.h"
#include "base/notes.h"

typedef struct {
    double value, low, high;
} prediction;

typedef struct forecast {
    char job[256]; /* in words */
    char gpu[128]; /* a catalogue id, a driver's name or "cpu"; empty if it was for none */
    bool on_cpu, expandable;
    bool short_of_memory; /* its verdict was tight, or that it does not fit */
    double gpus, steps;
    double device_bytes, cached_bytes; /* the second is reserved and not allocated */
    prediction step_seconds, total_seconds;
    double watts, joules; /* of each GPU, and of all */
    bool calibrated;
    double correction; /* 1 if there is none */
    notes notes;       /* what it does not model, and what reading it assumed */
} forecast;

/* Reads what `plan --json` or `fit --json` printed. `out` must be zeroed, and its notes are the
 * caller's to free, also on failure. */
trainfit_status forecast_read(const char *path, forecast *out, trainfit_error *err);
