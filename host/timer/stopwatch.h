/* Times one call at a time: with events in the caller's CUDA context, or with the clock. */
#pragma once

#include "host/device/cuda.h"

typedef struct {
    bool on_gpu;
    int ordinal; /* of the GPU */
    int64_t started;
    int64_t late_nanoseconds; /* spent waiting for other streams once the caller's was done */

    cuda api;
    cu_stream stream;
    cu_event start, stop;

    size_t flush_bytes;
    nv_u64 gpu_flush;
    unsigned char *host_flush;
} stopwatch;

/* For all the work in the thread's current CUDA context, if it has one. */
trainfit_status wait_for_cuda(trainfit_error *err);

/* Takes up the thread's current CUDA context, if it has one. `s` must be zeroed, and is the
 * caller's to stopwatch_close, also on failure. */
trainfit_status stopwatch_join_cuda(stopwatch *s, void *stream, trainfit_error *err);

/* From now on, each start first overwrites twice the size of the device's last cache. */
trainfit_status stopwatch_flush_cache(stopwatch *s, trainfit_error *err);

trainfit_status stopwatch_start(stopwatch *s, trainfit_error *err);
trainfit_status stopwatch_stop(stopwatch *s, double *seconds, trainfit_error *err);
void stopwatch_close(stopwatch *s);
