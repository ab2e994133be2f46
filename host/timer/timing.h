/* Timed calls, and what they used. What is not known is NAN. */
#pragma once

#include "host/monitor/usage.h"
#include "host/timer/statistics.h"
#include "spec/job.h"

typedef enum {
    MEMORY_ALLOCATED, /* by the caller's allocator */
    MEMORY_DEVICE,    /* all that is in use on the GPU */
    MEMORY_RESIDENT,  /* the process's, on the host */
} memory_source;

typedef struct {
    char device[16], device_name[128];
    bool by_events;
    int64_t warmup_calls;
    double *seconds; /* of each timed call */
    int32_t count, capacity;
    int32_t late_calls;           /* after which other streams were still at work */
    double cpu_throttled_seconds; /* by a cgroup's quota */
    summary summary;

    double peak_bytes;
    memory_source peak_source;
    double watts, call_joules, throttled_seconds;
    notes notes;
} timing;

/* Fills in all that follows from the calls and from what the monitor saw over them, and warns. */
trainfit_status conclude_timing(timing *t, const job *options, const usage *seen,
                                trainfit_error *err);
void timing_free(timing *t);
