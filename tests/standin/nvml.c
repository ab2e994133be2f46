/* A stand-in for libnvidia-ml.so.1, set up from the environment at each nvmlInit.
 *
 *   STANDIN_GPUS    "name:MiB:capability|...", such as "Tesla T4:15360:75"
 *   STANDIN_FAULTS  words between '|', of which some take "=number"; see the calls of `fault`
 *
 * Built with OLD_DRIVER, it lacks the newer symbols. scripts/test-integrations runs NVIDIA's own
 * Python binding against it. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "curve.h"
#include "host/device/nvml_api.h"
#include "host/system/clock.h"

#pragma GCC visibility push(default)
#define DECLARE(name, ...) unsigned name(__VA_ARGS__);
NVML_FUNCTIONS(DECLARE)
unsigned nvmlInitWithFlags(unsigned flags);
#pragma GCC visibility pop

enum { BAD_ARGUMENT = 2, UNSUPPORTED = 3, NOT_FOUND = 6, WRONG_VERSION = 25, UNKNOWN = 999 };
enum { MOST = 8, SLICES = 2 };
static const nv_u64 mib = 1 << 20;

struct nv_device {
    char name[NV_TEXT];
    nv_u64 total;
    int capability, index, slice; /* slice is 0 for the whole card */
    int power_calls;
};

static struct nv_device devices[MOST][1 + SLICES];
static unsigned device_count;
static char faults[256];
static double started;

/* 0 if the fault is off; otherwise its number, or 1. */
static double fault(const char *name)
{
    const char *at = faults[0] ? strstr(faults, name) : NULL;
    if (!at)
        return 0;
    at += strlen(name);
    return *at == '=' ? strtod(at + 1, NULL) : 1;
}

static bool has_struck(const char *name)
{
    return fault(name) > 0 && clock_seconds(CLOCK_MONOTONIC) - started >= fault(name);
}

static unsigned health(nv_handle d)
{
    if (has_struck("crash"))
        kill(getpid(), SIGKILL);
    while (has_struck("hang"))
        pause();
    return d->index == 1 && has_struck("lost") ? NV_LOST : NV_SUCCESS;
}

unsigned nvmlInit_v2(void)
{
    const char *list = getenv("STANDIN_GPUS");
    snprintf(faults, sizeof faults, "%s", getenv("STANDIN_FAULTS") ? getenv("STANDIN_FAULTS") : "");
    started = clock_seconds(CLOCK_MONOTONIC);
    for (device_count = 0; list && strchr(list, ':') && device_count < MOST; device_count++) {
        char *end = NULL;
        int length = (int)strcspn(list, ":");
        struct nv_device d = {.index = (int)device_count,
                              .total = strtoull(list + length + 1, &end, 10) * mib};
        d.capability = (int)strtol(end + 1, &end, 10);
        for (d.slice = 0; d.slice <= SLICES; d.slice++) {
            snprintf(d.name, sizeof d.name, "%.*s%s", length, list, d.slice ? " MIG 1g.10gb" : "");
            devices[device_count][d.slice] = d;
            d.total = 9728 * mib;
        }
        list = *end ? end + 1 : NULL;
    }
    return (unsigned)fault("init");
}

unsigned nvmlInitWithFlags(unsigned flags)
{
    (void)flags;
    return nvmlInit_v2();
}

unsigned nvmlShutdown(void)
{
    return NV_SUCCESS;
}

unsigned nvmlSystemGetDriverVersion(char *text, unsigned size)
{
    snprintf(text, size, "%s", fault("r535") ? "535.54.03" : "580.95.05");
    return NV_SUCCESS;
}

unsigned nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = device_count;
    return NV_SUCCESS;
}

unsigned nvmlDeviceGetHandleByIndex_v2(unsigned index, nv_handle *out)
{
    if (index >= device_count)
        return BAD_ARGUMENT;
    *out = devices[index];
    return index == 0 && fault("denied") ? NV_NO_PERMISSION : health(*out);
}

unsigned nvmlDeviceGetName(nv_handle d, char *text, unsigned size)
{
    snprintf(text, size, "%s", d->name);
    return NV_SUCCESS;
}

unsigned nvmlDeviceGetUUID(nv_handle d, char *text, unsigned size)
{
    snprintf(text, size, "%s-aa%02x%02x00-0000-0000-0000-0000000000ff", d->slice ? "MIG" : "GPU",
             d->index, d->slice);
    return NV_SUCCESS;
}

unsigned nvmlDeviceGetCudaComputeCapability(nv_handle d, int *major, int *minor)
{
    *major = d->capability / 10;
    *minor = d->capability % 10;
    return NV_SUCCESS;
}

static bool is_sliced(nv_handle d)
{
    return d->index == 0 && fault("mig");
}

unsigned nvmlDeviceGetMemoryInfo(nv_handle d, nv_memory *out)
{
    if (fault("no-memory"))
        return UNSUPPORTED;
    if (is_sliced(d) && !d->slice)
        return NV_NO_PERMISSION;
    nv_u64 used = (400 + 1024 * (nv_u64)(d->index + 1)) * mib; /* with the driver's reserve */
    *out = (nv_memory){d->total, d->total - used, used};
    return health(d);
}

unsigned nvmlDeviceGetPowerUsage(nv_handle d, unsigned *milliwatts)
{
    if (fault("module") || ++d->power_calls == fault("flaky"))
        return UNSUPPORTED;
    *milliwatts = (unsigned)(1000 * curve_watts(d->index, clock_seconds(CLOCK_MONOTONIC)));
    return health(d);
}

unsigned nvmlDeviceGetUtilizationRates(nv_handle d, nv_utilization *out)
{
    *out = (nv_utilization){90 - 10 * (unsigned)d->index, 30};
    return is_sliced(d) ? UNSUPPORTED : health(d);
}

unsigned nvmlDeviceGetTemperature(nv_handle d, nv_sensor sensor, unsigned *degrees)
{
    *degrees = 60 + 2 * (unsigned)d->index;
    return sensor != 0 || fault("new-temperature") ? UNSUPPORTED : health(d);
}

unsigned nvmlDeviceGetCurrentClocksThrottleReasons(nv_handle d, nv_u64 *reasons)
{
    *reasons = (nv_u64)fault("reasons");
    return health(d);
}

static unsigned count_processes(unsigned *count)
{
    unsigned room = *count;
    *count = fault("own") ? 1 : 0;
    *count += (unsigned)fault("others");
    return room < *count ? NV_BUFFER_SMALL : NV_SUCCESS;
}

static nv_process_v1 process_at(unsigned i)
{
    bool own = i == 0 && fault("own");
    return (nv_process_v1){own ? (unsigned)getpid() : 5000000 + i, own ? 512 * mib : ~0ULL};
}

unsigned nvmlDeviceGetComputeRunningProcesses(nv_handle d, unsigned *count, nv_process_v1 *out)
{
    unsigned status = count_processes(count);
    for (unsigned i = 0; status == NV_SUCCESS && i < *count; i++)
        out[i] = process_at(i);
    return status ? status : health(d);
}

#ifndef OLD_DRIVER

unsigned nvmlDeviceGetComputeRunningProcesses_v3(nv_handle d, unsigned *count, nv_process *out)
{
    unsigned status = count_processes(count);
    for (unsigned i = 0; status == NV_SUCCESS && i < *count; i++)
        out[i] = (nv_process){process_at(i).pid, process_at(i).usedGpuMemory, ~0U, ~0U};
    return status ? status : health(d);
}

unsigned nvmlDeviceGetMemoryInfo_v2(nv_handle d, nv_memory_v2 *out)
{
    nv_memory old = {0};
    if (out->version != NV_MEMORY_VERSION)
        return WRONG_VERSION;
    unsigned status = fault("wsl") ? UNKNOWN : nvmlDeviceGetMemoryInfo(d, &old);
    *out = (nv_memory_v2){out->version, old.total, 400 * mib, old.free, old.used - 400 * mib};
    return status;
}

unsigned nvmlDeviceGetTotalEnergyConsumption(nv_handle d, nv_u64 *millijoules)
{
    double joules = counter_joules(d->index, clock_seconds(CLOCK_MONOTONIC));
    if (has_struck("reset"))
        joules -= counter_joules(d->index, started + fault("reset"));
    *millijoules = (nv_u64)(1000 * joules * (fault("wrong-counter") ? 3 : 1));
    return fault("no-counter") ? UNSUPPORTED : health(d);
}

unsigned nvmlDeviceGetFieldValues(nv_handle d, int count, nv_field *fields)
{
    for (nv_field *f = fields; f < fields + count; f++) {
        bool has = f->fieldId == NV_FIELD_INSTANT_POWER && !fault("flaky") &&
                   f->scopeId == (fault("module") ? NV_SCOPE_MODULE : NV_SCOPE_GPU);
        f->nvmlReturn = has ? health(d) : UNSUPPORTED;
        f->valueType = NV_UNSIGNED;
        f->value.wide = ~0ULL; /* only the low half is the value's */
        f->value.narrow = (unsigned)(1000 * curve_watts(d->index, clock_seconds(CLOCK_MONOTONIC)));
    }
    return NV_SUCCESS;
}

unsigned nvmlDeviceGetTemperatureV(nv_handle d, nv_temperature *out)
{
    out->temperature = 60 + 2 * d->index;
    return out->version == NV_TEMPERATURE_VERSION ? health(d) : WRONG_VERSION;
}

unsigned nvmlDeviceGetCurrentClocksEventReasons(nv_handle d, nv_u64 *reasons)
{
    return nvmlDeviceGetCurrentClocksThrottleReasons(d, reasons);
}

unsigned nvmlDeviceGetMigMode(nv_handle d, unsigned *current, unsigned *pending)
{
    *current = *pending = is_sliced(d);
    return NV_SUCCESS;
}

unsigned nvmlDeviceGetMaxMigDeviceCount(nv_handle d, unsigned *count)
{
    *count = is_sliced(d) ? 7 : 0;
    return NV_SUCCESS;
}

unsigned nvmlDeviceGetMigDeviceHandleByIndex(nv_handle d, unsigned index, nv_handle *out)
{
    if (index >= SLICES)
        return NOT_FOUND;
    *out = d + 1 + index;
    return NV_SUCCESS;
}

unsigned nvmlDeviceGetGpuInstanceId(nv_handle d, unsigned *id)
{
    *id = 6 + (unsigned)d->slice;
    return NV_SUCCESS;
}

unsigned nvmlDeviceGetComputeInstanceId(nv_handle d, unsigned *id)
{
    (void)d;
    *id = 0;
    return NV_SUCCESS;
}

#endif
