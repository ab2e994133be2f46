/* How a run went over time, in a fixed number of slots: when the run outgrows them, neighbours join
 * and each slot covers twice as long. So a week takes the memory of a minute. */
#pragma once

#include "host/monitor/usage.h"

enum { HISTORY_SLOTS = 256, MOST_GPUS_FOLLOWED = 64 };

/* What of a host is followed: cores in use, and the memory of the largest rank. */
enum { HOST_CORES, HOST_BYTES, HOST_LEVELS };

typedef struct {
    double integral, span; /* of the level over time, and the seconds that this covers */
    double peak;           /* NAN if there was no reading */
} history_slot;

typedef struct {
    history_slot slots[HISTORY_SLOTS];
} history_track;

typedef struct history {
    double origin; /* seconds since 1970 */
    double slot_seconds, seconds;
    int32_t gpu_count;
    /* The host's, then one for each name of a region, and then LEVELS for each GPU. */
    history_track tracks[];
} history;

/* Of the first MOST_GPUS_FOLLOWED of them. The caller's to free; NULL if memory ran out. */
history *history_new(double origin, int32_t gpus);

/* These accept a NULL history. `start` is in seconds since 1970. */
void history_add_gpu(history *h, int32_t index, const gpu_row *row, double start, double seconds);
void history_add_cpu(history *h, double cpu_seconds, double start, double seconds);
void history_add_host_bytes(history *h, double bytes, double start, double seconds);
void history_add_region(history *h, int name, double start, double seconds);

/* The slots that the run reaches. */
int history_length(const history *h);

const history_track *gpu_track(const history *h, int32_t index, level which);
const history_track *host_track(const history *h, int which);
const history_track *region_track(const history *h, int name);

/* NAN if there was no reading. */
static inline double slot_mean(const history_slot *s)
{
    return s->span > 0 ? fmin(s->integral / s->span, s->peak) : s->peak;
}
