/* A stand-in for libcuda.so.1.
 *
 *   STANDIN_CUDA_ORDER  the NVML indices that it shows, such as "10"
 *   STANDIN_CUDA_FAULT  the name of a function that fails
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "host/device/cuda_api.h"
#include "host/system/clock.h"
#include "queue.h"

#pragma GCC visibility push(default)
#define DECLARE(name, ...) unsigned name(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)
#pragma GCC visibility pop

enum { NOT_INITIALIZED = 3, STUB = 34, NO_CONTEXT = 201, NOT_READY = 600, LAUNCH_FAILED = 719 };
enum { STREAMS = 4, DEVICES = 8 };

struct cu_context {
    int device;
};
struct cu_event {
    double time;
};

static const char *order;
static struct cu_context contexts[DEVICES];
static _Thread_local cu_context current;
static double busy_until[STREAMS];
static int outstanding;

static double now(void)
{
    return clock_seconds(CLOCK_MONOTONIC);
}

static unsigned wait_until(double time)
{
    while (now() < time)
        continue;
    return 0;
}

#define IN_CONTEXT()                                                                               \
    do {                                                                                           \
        const char *failing = getenv("STANDIN_CUDA_FAULT");                                        \
        if (!current || (failing && strcmp(failing, __func__) == 0))                               \
            return current ? LAUNCH_FAILED : NO_CONTEXT;                                           \
    } while (0)

void standin_enqueue(void *stream, double seconds)
{
    double *until = &busy_until[(uintptr_t)stream % STREAMS];
    *until = fmax(*until, now()) + seconds;
}

int standin_outstanding(void)
{
    return outstanding;
}

unsigned cuInit(unsigned flags)
{
    order = getenv("STANDIN_CUDA_ORDER");
    return order && !flags ? 0 : STUB;
}

unsigned cuGetErrorName(unsigned code, const char **name)
{
    *name = code == LAUNCH_FAILED ? "CUDA_ERROR_LAUNCH_FAILED" : NULL;
    return !*name;
}

unsigned cuDeviceGetCount(int *count)
{
    if (!order)
        return NOT_INITIALIZED;
    *count = (int)strlen(order);
    return 0;
}

unsigned cuDeviceGet(int *device, int ordinal)
{
    *device = order[ordinal] - '0';
    return 0;
}

unsigned cuDeviceGetUuid_v2(cu_uuid *uuid, int device)
{
    *uuid = (cu_uuid){{[0] = (char)0xaa, [1] = (char)device, [15] = (char)0xff}};
    return 0;
}

unsigned cuDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    *value = 50 << 20;
    return attribute != CU_L2_BYTES || device >= DEVICES;
}

unsigned cuDevicePrimaryCtxRetain(cu_context *context, int device)
{
    *context = &contexts[device];
    contexts[device].device = device;
    outstanding++;
    return 0;
}

unsigned cuDevicePrimaryCtxRelease_v2(int device)
{
    outstanding--;
    return device >= DEVICES;
}

unsigned cuCtxPushCurrent_v2(cu_context context)
{
    current = context;
    return 0;
}

unsigned cuCtxPopCurrent_v2(cu_context *context)
{
    *context = current;
    current = NULL;
    return 0;
}

unsigned cuCtxGetCurrent(cu_context *context)
{
    *context = current;
    return order ? 0 : NOT_INITIALIZED;
}

unsigned cuCtxGetDevice(int *device)
{
    IN_CONTEXT();
    *device = current->device;
    return 0;
}

unsigned cuCtxSynchronize(void)
{
    IN_CONTEXT();
    for (int i = 0; i < STREAMS; i++)
        wait_until(busy_until[i]);
    return 0;
}

unsigned cuEventCreate(cu_event *event, unsigned flags)
{
    IN_CONTEXT();
    *event = calloc(1, sizeof **event);
    outstanding++;
    return flags != 0;
}

unsigned cuEventRecord(cu_event event, cu_stream stream)
{
    IN_CONTEXT();
    event->time = fmax(now(), busy_until[(uintptr_t)stream % STREAMS]);
    return 0;
}

unsigned cuEventSynchronize(cu_event event)
{
    IN_CONTEXT();
    return wait_until(event->time);
}

unsigned cuEventElapsedTime(float *milliseconds, cu_event start, cu_event stop)
{
    *milliseconds = (float)((stop->time - start->time) * 1e3);
    return now() < stop->time ? NOT_READY : 0;
}

unsigned cuEventDestroy_v2(cu_event event)
{
    free(event);
    outstanding--;
    return 0;
}

/* An address has its size in the high bits, so that every use can be checked against that. */
unsigned cuMemAlloc_v2(nv_u64 *address, size_t bytes)
{
    IN_CONTEXT();
    *address = (nv_u64)bytes << 32;
    outstanding++;
    return 0;
}

unsigned cuMemFree_v2(nv_u64 address)
{
    outstanding--;
    return (uint32_t)address != 0;
}

unsigned cuMemcpyHtoD_v2(nv_u64 address, const void *data, size_t bytes)
{
    IN_CONTEXT();
    return !data || (uint32_t)address + bytes > address >> 32;
}

unsigned cuMemsetD8Async(nv_u64 address, unsigned char value, size_t bytes, cu_stream stream)
{
    IN_CONTEXT();
    standin_enqueue(stream, (double)bytes / STANDIN_BANDWIDTH);
    return value != 0 || bytes > address >> 32;
}
