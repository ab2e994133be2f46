/* The CPU time of a process tree is known only at its scans, which may be seconds apart. So cores
 * in use are drawn from one scan to a later one, and not window by window. */
#pragma once

#include "host/monitor/history.h"
#include "host/monitor/process_tree.h"

/* Starts zeroed. `held` is not drawn yet, so that a short end can join it. */
typedef struct {
    cpu_reading drawn, held, latest;
    cpu_reading summed; /* by the windows so far */
    bool names_scans;
} cpu_trail;

/* Follows one record, a window at a time. `scan` is the last one by the window's end; its `at` is
 * NAN if the record does not say. `started` is in seconds since 1970. These accept a NULL history.
 */
void follow_cpu(cpu_trail *t, history *h, double started, double window_end, double cpu_seconds,
                cpu_reading scan);
void finish_cpu(cpu_trail *t, history *h, double started);
