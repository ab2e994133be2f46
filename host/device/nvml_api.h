/* The part of NVIDIA's nvml.h that is used, so that building needs no CUDA toolkit.
 * tests/abi/check_nvidia.c holds it against the real header. */
#pragma once

#include <stdint.h>

enum {
    NV_SUCCESS = 0,
    NV_NO_PERMISSION = 4,
    NV_BUFFER_SMALL = 7,
    NV_NO_DRIVER = 9,
    NV_NO_FUNCTION = 13,
    NV_LOST = 15,
    NV_RESET_NEEDED = 16,
    NV_BLOCKED = 17,
    NV_VERSION_MISMATCH = 18,
};

enum {
    NV_TEXT = 96,
    NV_MEMORY_VERSION = 0x02000028,
    NV_TEMPERATURE_VERSION = 0x0100000C,
    NV_FIELD_ENERGY = 83,
    NV_FIELD_AVERAGE_POWER = 185,
    NV_FIELD_INSTANT_POWER = 186,
    NV_SCOPE_GPU = 0,
    NV_SCOPE_MODULE = 1,
    NV_POWER_CAP = 0x4,
    NV_SLOWDOWNS = 0x8 | 0x20 | 0x40 | 0x80, /* hardware, thermal twice, and power brake */
};

enum { NV_DOUBLE, NV_UNSIGNED, NV_UNSIGNED_LONG, NV_UNSIGNED_LONG_LONG };

typedef struct nv_device *nv_handle;
typedef unsigned long long nv_u64;
typedef unsigned nv_sensor;

typedef struct {
    nv_u64 total, free, used;
} nv_memory;

typedef struct {
    unsigned version;
    nv_u64 total, reserved, free, used;
} nv_memory_v2;

typedef struct {
    unsigned gpu, memory;
} nv_utilization;

typedef struct {
    unsigned version, sensorType;
    int temperature;
} nv_temperature;

typedef struct {
    unsigned fieldId, scopeId;
    long long timestamp, latencyUsec;
    unsigned valueType, nvmlReturn;
    union {
        double real;
        unsigned narrow;
        nv_u64 wide;
    } value;
} nv_field;

typedef struct {
    unsigned pid;
    nv_u64 usedGpuMemory;
} nv_process_v1;

typedef struct {
    unsigned pid;
    nv_u64 usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
} nv_process;

/* clang-format off */
#define NVML_FUNCTIONS(X)                                                                          \
    X(nvmlInit_v2, void)                                                                           \
    X(nvmlShutdown, void)                                                                          \
    X(nvmlSystemGetDriverVersion, char *, unsigned)                                                \
    X(nvmlDeviceGetCount_v2, unsigned *)                                                           \
    X(nvmlDeviceGetHandleByIndex_v2, unsigned, nv_handle *)                                        \
    X(nvmlDeviceGetName, nv_handle, char *, unsigned)                                              \
    X(nvmlDeviceGetUUID, nv_handle, char *, unsigned)                                              \
    X(nvmlDeviceGetCudaComputeCapability, nv_handle, int *, int *)                                 \
    X(nvmlDeviceGetMigMode, nv_handle, unsigned *, unsigned *)                                     \
    X(nvmlDeviceGetMaxMigDeviceCount, nv_handle, unsigned *)                                       \
    X(nvmlDeviceGetMigDeviceHandleByIndex, nv_handle, unsigned, nv_handle *)                       \
    X(nvmlDeviceGetGpuInstanceId, nv_handle, unsigned *)                                           \
    X(nvmlDeviceGetComputeInstanceId, nv_handle, unsigned *)                                       \
    X(nvmlDeviceGetMemoryInfo, nv_handle, nv_memory *)                                             \
    X(nvmlDeviceGetMemoryInfo_v2, nv_handle, nv_memory_v2 *)                                       \
    X(nvmlDeviceGetTotalEnergyConsumption, nv_handle, nv_u64 *)                                    \
    X(nvmlDeviceGetPowerUsage, nv_handle, unsigned *)                                              \
    X(nvmlDeviceGetFieldValues, nv_handle, int, nv_field *)                                        \
    X(nvmlDeviceGetUtilizationRates, nv_handle, nv_utilization *)                                  \
    X(nvmlDeviceGetTemperature, nv_handle, nv_sensor, unsigned *)                                  \
    X(nvmlDeviceGetTemperatureV, nv_handle, nv_temperature *)                                      \
    X(nvmlDeviceGetCurrentClocksEventReasons, nv_handle, nv_u64 *)                                 \
    X(nvmlDeviceGetCurrentClocksThrottleReasons, nv_handle, nv_u64 *)                              \
    X(nvmlDeviceGetComputeRunningProcesses, nv_handle, unsigned *, nv_process_v1 *)                \
    X(nvmlDeviceGetComputeRunningProcesses_v2, nv_handle, unsigned *, nv_process *)                \
    X(nvmlDeviceGetComputeRunningProcesses_v3, nv_handle, unsigned *, nv_process *)
/* clang-format on */

/* For a struct of the functions, each NULL if the library lacks it; and to fill one, `api`. */
#define NV_POINTER(name, ...)                                                                      \
    unsigned (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
#define NV_LOAD(name, ...) *(void **)&api->name = dlsym(library, #name);
#define NV_CALL(api, name, ...) ((api)->name ? (api)->name(__VA_ARGS__) : NV_NO_FUNCTION)
