/* The part of a run in which a GPU worked: without the start, the end and long pauses. */
#pragma once

#include "host/monitor/tally.h"

/* A zeroed one has seen nothing. Times are seconds since the run's start. */
typedef struct {
    bool began;
    double start;
    gpu_row work;                 /* with the short pauses inside it */
    gpu_row pause;                /* since the GPU last worked */
    double grown_bytes, grown_at; /* the last time that its peak memory rose by much */
} busy_part;

/* Takes that share of a slice or a window. They come in order of time. */
void follow_gpu(busy_part *b, const gpu_row *row, double start, double share);

static inline double busy_seconds(const busy_part *b)
{
    return b->began ? b->work.column[GPU_SECONDS] : 0;
}
