/* Compiles only if device/cuda_api.h and nvml_api.h agree with NVIDIA's headers, which
 * scripts/test-integrations fetches. Nothing else needs them. */
#include <stddef.h>

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <cuda.h>
#include <nvml.h>

#include "host/device/cuda_api.h"
#include "same.h"

#define SAME_FIELD(ours, theirs, field)                                                            \
    SAME(offsetof(ours, field), offsetof(theirs, field))                                           \
    SAME(sizeof(((ours *)0)->field), sizeof(((theirs *)0)->field))                                 \
    SAME(sizeof(ours), sizeof(theirs))

/* clang-format off */
SAME(NV_SUCCESS, NVML_SUCCESS)
SAME(NV_NO_PERMISSION, NVML_ERROR_NO_PERMISSION)
SAME(NV_BUFFER_SMALL, NVML_ERROR_INSUFFICIENT_SIZE)
SAME(NV_NO_DRIVER, NVML_ERROR_DRIVER_NOT_LOADED)
SAME(NV_NO_FUNCTION, NVML_ERROR_FUNCTION_NOT_FOUND)
SAME(NV_LOST, NVML_ERROR_GPU_IS_LOST)
SAME(NV_RESET_NEEDED, NVML_ERROR_RESET_REQUIRED)
SAME(NV_BLOCKED, NVML_ERROR_OPERATING_SYSTEM)
SAME(NV_VERSION_MISMATCH, NVML_ERROR_LIB_RM_VERSION_MISMATCH)
SAME(NV_TEXT, NVML_DEVICE_NAME_V2_BUFFER_SIZE)
SAME(NV_TEXT, NVML_DEVICE_UUID_V2_BUFFER_SIZE)
SAME(NV_MEMORY_VERSION, nvmlMemory_v2)
SAME(NV_TEMPERATURE_VERSION, nvmlTemperature_v1)
SAME(NV_FIELD_ENERGY, NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION)
SAME(NV_FIELD_AVERAGE_POWER, NVML_FI_DEV_POWER_AVERAGE)
SAME(NV_FIELD_INSTANT_POWER, NVML_FI_DEV_POWER_INSTANT)
SAME(NV_SCOPE_GPU, NVML_POWER_SCOPE_GPU)
SAME(NV_SCOPE_MODULE, NVML_POWER_SCOPE_MODULE)
SAME(NV_POWER_CAP, nvmlClocksEventReasonSwPowerCap)
SAME(NV_SLOWDOWNS, nvmlClocksThrottleReasonHwSlowdown | nvmlClocksEventReasonSwThermalSlowdown |
                   nvmlClocksThrottleReasonHwThermalSlowdown |
                   nvmlClocksThrottleReasonHwPowerBrakeSlowdown)
SAME(CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY)
SAME(CU_L2_BYTES, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)
SAME(NV_DOUBLE, NVML_VALUE_TYPE_DOUBLE)
SAME(NV_UNSIGNED, NVML_VALUE_TYPE_UNSIGNED_INT)
SAME(NV_UNSIGNED_LONG, NVML_VALUE_TYPE_UNSIGNED_LONG)
SAME(NV_UNSIGNED_LONG_LONG, NVML_VALUE_TYPE_UNSIGNED_LONG_LONG)

SAME_FIELD(nv_memory, nvmlMemory_t, total)
SAME_FIELD(nv_memory, nvmlMemory_t, free)
SAME_FIELD(nv_memory, nvmlMemory_t, used)
SAME_FIELD(nv_memory_v2, nvmlMemory_v2_t, version)
SAME_FIELD(nv_memory_v2, nvmlMemory_v2_t, total)
SAME_FIELD(nv_memory_v2, nvmlMemory_v2_t, free)
SAME_FIELD(nv_memory_v2, nvmlMemory_v2_t, used)
SAME_FIELD(nv_utilization, nvmlUtilization_t, gpu)
SAME_FIELD(nv_temperature, nvmlTemperature_t, sensorType)
SAME_FIELD(nv_temperature, nvmlTemperature_t, temperature)
SAME_FIELD(nv_field, nvmlFieldValue_t, fieldId)
SAME_FIELD(nv_field, nvmlFieldValue_t, scopeId)
SAME_FIELD(nv_field, nvmlFieldValue_t, valueType)
SAME_FIELD(nv_field, nvmlFieldValue_t, nvmlReturn)
SAME_FIELD(nv_field, nvmlFieldValue_t, value)
SAME_FIELD(nv_process_v1, nvmlProcessInfo_v1_t, pid)
SAME_FIELD(nv_process_v1, nvmlProcessInfo_v1_t, usedGpuMemory)
SAME_FIELD(nv_process, nvmlProcessInfo_v2_t, usedGpuMemory)
SAME_FIELD(nv_process, nvmlProcessInfo_t, pid)
SAME_FIELD(nv_process, nvmlProcessInfo_t, usedGpuMemory)
SAME_FIELD(cu_uuid, CUuuid, bytes)
/* clang-format on */

/* With their types in place of ours, each symbol must have just the signature that we call it by.
 */
#define nv_handle nvmlDevice_t
#define nv_sensor nvmlTemperatureSensors_t
#define nv_memory nvmlMemory_t
#define nv_memory_v2 nvmlMemory_v2_t
#define nv_utilization nvmlUtilization_t
#define nv_temperature nvmlTemperature_t
#define nv_field nvmlFieldValue_t
#define nv_process_v1 nvmlProcessInfo_v1_t
#define nv_process nvmlProcessInfo_t
#define cu_uuid CUuuid
#define cu_context CUcontext
#define cu_event CUevent
#define cu_stream CUstream
NVML_FUNCTIONS(SAME_SIGNATURE)
CUDA_FUNCTIONS(SAME_SIGNATURE)
