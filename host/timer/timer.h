/* Counts calls through warm-up and timing, with a monitor beside them. */
#pragma once

#include "host/monitor/monitor.h"
#include "host/timer/stopwatch.h"
#include "host/timer/timing.h"

struct trainfit_timer {
    job options;
    void *stream;
    trainfit_monitor *monitor;
    trainfit_region *region; /* from the end of the warm-up */
    double warm_at;          /* when the warm-up has lasted long enough */
    bool running, done;
    double deadline, throttled_before;
    moments so_far;
    stopwatch stopwatch;
    timing timing;

    trainfit_status status; /* of the first fault, which ends the calls */
    trainfit_error fault;
};

trainfit_status timer_open(const job *options, void *stream, trainfit_timer **out,
                           trainfit_error *err);
bool timer_begin(trainfit_timer *t);
void timer_end(trainfit_timer *t);

/* Frees the timer. `out` may be NULL; if not, it is the caller's to timing_free, also on failure.
 */
trainfit_status timer_close(trainfit_timer *t, timing *out, trainfit_error *err);
