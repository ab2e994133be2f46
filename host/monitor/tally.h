/* What was used over a span of time, in a form that adds up: a slice between two readings, a
 * region, a line of a record and a merged run are all tallies. NAN is what is not known. */
#pragma once

#include "host/device/machine.h"

/* In both kinds of row the first columns are sums, and the rest are maxima. Records store rows in
 * this order, so a change to it is a new version of their format. */
enum {
    GPU_SECONDS, /* while it answered */
    GPU_JOULES,
    GPU_COUNTED_SECONDS, /* in which its counter gave the energy */
    GPU_THROTTLED_SECONDS,
    GPU_CAPPED_SECONDS,
    GPU_INTEGRAL,                     /* of each level over time */
    GPU_SPAN = GPU_INTEGRAL + LEVELS, /* the seconds that each integral covers */
    GPU_SUMS = GPU_SPAN + LEVELS,
    GPU_PEAK = GPU_SUMS,
    GPU_FAILED = GPU_PEAK + LEVELS, /* 1 if a reading that had worked failed */
    GPU_LOST,
    GPU_SHARED,    /* 1 if others used it, 0 if not, and SHARING_UNKNOWN */
    GPU_OWN_BYTES, /* held by the measured processes */
    GPU_COLUMNS
};
#define SHARING_UNKNOWN 0.5

enum {
    RUN_SECONDS,
    RUN_SAMPLES,
    RUN_HOST_JOULES,
    RUN_CPU_SECONDS,
    RUN_SUMS,
    RUN_PEAK = RUN_SUMS, /* of each level's total over the GPUs */
    RUN_HOST_BYTES = RUN_PEAK + LEVELS,
    RUN_COLUMNS
};

typedef struct {
    double column[GPU_COLUMNS];
} gpu_row;

typedef struct {
    double run[RUN_COLUMNS];
    gpu_row *gpus;
    int32_t count;
} tally;

/* False if memory ran out. A zeroed tally may be freed too. */
bool tally_init(tally *t, int32_t gpus);
void tally_free(tally *t);
void tally_clear(tally *t);
void clear_row(double *row, int columns);

/* Adds that share of the sums, and takes the maxima whole. */
void add_row(double *to, const double *from, int sums, int columns, double share);
void tally_add(tally *to, const tally *from, double share);

/* A total sums power and memory, and averages utilization and temperature. */
static inline bool level_adds_up(level which)
{
    return which == POWER || which == MEMORY;
}
