/* A reading of each device, and for a watch the last few as well. */
#pragma once

#include "host/device/machine.h"
#include "spec/job.h"

enum { HISTORY = 32 };

typedef struct {
    reading now;
    double history[LEVELS][HISTORY]; /* oldest first */
} device_log;

typedef struct trainfit_watch {
    job options;
    catalogue catalogue;
    machine machine;
    device *selected;
    device *shown; /* all of the machine's, or only the selected one */
    int32_t count;
    device_log *logs;
    double time, due; /* since 1970; on the monotonic clock */
} survey;

/* `*out` is the caller's to survey_close, also on failure. */
trainfit_status survey_open(const job *options, bool only_selected, survey **out,
                            trainfit_error *err);
void survey_close(survey *s);

/* Waits until the next reading is due, and takes it. */
void survey_read(survey *s);
