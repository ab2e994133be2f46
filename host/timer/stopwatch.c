#include "host/timer/stopwatch.h"

#include <stdlib.h>
#include <unistd.h>

#include "host/system/clock.h"

static bool has_context(cuda *api)
{
    cu_context context = NULL;
    return cuda_find(api, false) && NV_CALL(api, cuCtxGetCurrent, &context) == NV_SUCCESS &&
           context;
}

trainfit_status wait_for_cuda(trainfit_error *err)
{
    cuda api = {0};
    return has_context(&api) ? CUDA(&api, err, cuCtxSynchronize, ) : TRAINFIT_OK;
}

trainfit_status stopwatch_join_cuda(stopwatch *s, void *stream, trainfit_error *err)
{
    const cuda *api = &s->api;
    if (!has_context(&s->api))
        return TRAINFIT_OK;
    s->on_gpu = true;
    s->stream = stream;
    TRY(CUDA(api, err, cuCtxGetDevice, &s->ordinal));
    TRY(CUDA(api, err, cuEventCreate, &s->start, 0));
    TRY(CUDA(api, err, cuEventCreate, &s->stop, 0));
    return CUDA(api, err, cuCtxSynchronize, );
}

static size_t host_cache_bytes(void)
{
    long bytes = 0;
#ifdef _SC_LEVEL3_CACHE_SIZE
    bytes = max64(sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE));
#endif
    return bytes > 0 ? (size_t)bytes : 128 * MIB; /* more than one core has on any such system */
}

trainfit_status stopwatch_flush_cache(stopwatch *s, trainfit_error *err)
{
    if (!s->on_gpu) {
        s->flush_bytes = 2 * host_cache_bytes();
        s->host_flush = calloc(s->flush_bytes, 1);
        return s->host_flush ? TRAINFIT_OK : out_of_memory(err);
    }
    int cache_bytes = 0;
    TRY(CUDA(&s->api, err, cuDeviceGetAttribute, &cache_bytes, CU_L2_BYTES, s->ordinal));
    s->flush_bytes = 2 * (size_t)cache_bytes;
    return CUDA(&s->api, err, cuMemAlloc_v2, &s->gpu_flush, s->flush_bytes);
}

/* The GPU is idle at each start, so that no call hides its launches behind earlier work. */
static trainfit_status start_on_gpu(stopwatch *s, trainfit_error *err)
{
    if (s->gpu_flush)
        TRY(CUDA(&s->api, err, cuMemsetD8Async, s->gpu_flush, 0, s->flush_bytes, s->stream));
    TRY(CUDA(&s->api, err, cuCtxSynchronize, ));
    return CUDA(&s->api, err, cuEventRecord, s->start, s->stream);
}

static trainfit_status stop_on_gpu(stopwatch *s, double *seconds, trainfit_error *err)
{
    float milliseconds = 0;
    TRY(CUDA(&s->api, err, cuEventRecord, s->stop, s->stream));
    TRY(CUDA(&s->api, err, cuEventSynchronize, s->stop));
    int64_t done = monotonic_nanoseconds();
    TRY(CUDA(&s->api, err, cuCtxSynchronize, ));
    s->late_nanoseconds = monotonic_nanoseconds() - done;
    TRY(CUDA(&s->api, err, cuEventElapsedTime, &milliseconds, s->start, s->stop));
    *seconds = milliseconds / 1e3;
    return TRAINFIT_OK;
}

trainfit_status stopwatch_start(stopwatch *s, trainfit_error *err)
{
    enum { CACHE_LINE = 64 };
    if (s->on_gpu)
        return start_on_gpu(s, err);
    /* Not memset, which writes large blocks past the cache. */
    for (size_t i = 0; i < s->flush_bytes; i += CACHE_LINE)
        s->host_flush[i]++;
    s->started = monotonic_nanoseconds();
    return TRAINFIT_OK;
}

trainfit_status stopwatch_stop(stopwatch *s, double *seconds, trainfit_error *err)
{
    if (s->on_gpu)
        return stop_on_gpu(s, seconds, err);
    *seconds = (double)(monotonic_nanoseconds() - s->started) * 1e-9;
    return TRAINFIT_OK;
}

void stopwatch_close(stopwatch *s)
{
    if (s->start)
        NV_CALL(&s->api, cuEventDestroy_v2, s->start);
    if (s->stop)
        NV_CALL(&s->api, cuEventDestroy_v2, s->stop);
    if (s->gpu_flush)
        NV_CALL(&s->api, cuMemFree_v2, s->gpu_flush);
    free(s->host_flush);
    *s = (stopwatch){0};
}
