/* What a run shows of the job itself, apart from idle GPUs and other processes. */
#pragma once

#include "host/monitor/usage.h"

typedef struct {
    int32_t gpus;   /* that the job used; if none shows any sign of it, all that there are */
    bool gpus_idle; /* that was so */
    bool holds_gpu; /* the driver listed one of the job's processes */
    const char *other_model; /* of one of them that is not the expected kind; or NULL */

    int32_t fullest; /* a row of the tally, or -1 */
    double bytes;    /* the job's on that one */
    bool by_process; /* those are its processes' own, and not the rise of the whole GPU's */

    double joules, watts;                     /* of all, and of each */
    int32_t busiest;                          /* the row that worked longest, or -1 */
    double throttled_seconds, capped_seconds; /* of the worst */
    bool shared;

    double steps, step_seconds; /* of the slowest rank's regions, without its first */
} evidence;

/* `expected` is a catalogue id or a driver's name, or empty for any. The result borrows `u`. */
evidence gather_evidence(const usage *u, const char *expected);

/* Whether the launcher started more ranks than there are records of. */
bool lacks_ranks(const usage *u);
