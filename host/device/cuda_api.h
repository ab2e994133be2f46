/* The parts of NVIDIA's cuda.h and cublas_api.h that are used, so that building needs no CUDA
 * toolkit. tests/abi/ holds them against the real headers. */
#pragma once

#include <stddef.h>

#include "host/device/nvml_api.h"

enum { CU_OUT_OF_MEMORY = 2, CU_L2_BYTES = 38 };

typedef struct {
    char bytes[16];
} cu_uuid;

typedef struct cu_context *cu_context;
typedef struct cu_event *cu_event;
typedef struct cu_stream *cu_stream;
typedef struct blas_handle *blas_handle;

enum { BLAS_AS_IT_IS = 0, BLAS_TRANSPOSED = 1, BLAS_DEFAULT_ALGORITHM = -1 };
enum { BLAS_F32 = 0, BLAS_F64 = 1, BLAS_F16 = 2, BLAS_BF16 = 14 };
enum { BLAS_COMPUTE_F32 = 68, BLAS_COMPUTE_F64 = 70, BLAS_COMPUTE_TF32 = 77 };

/* clang-format off */
#define CUDA_FUNCTIONS(X)                                                                          \
    X(cuInit, unsigned)                                                                            \
    X(cuGetErrorName, unsigned, const char **)                                                     \
    X(cuDeviceGetCount, int *)                                                                     \
    X(cuDeviceGet, int *, int)                                                                     \
    X(cuDeviceGetUuid_v2, cu_uuid *, int)                                                          \
    X(cuDeviceGetAttribute, int *, unsigned, int)                                                  \
    X(cuDevicePrimaryCtxRetain, cu_context *, int)                                                 \
    X(cuDevicePrimaryCtxRelease_v2, int)                                                           \
    X(cuCtxPushCurrent_v2, cu_context)                                                             \
    X(cuCtxPopCurrent_v2, cu_context *)                                                            \
    X(cuCtxGetCurrent, cu_context *)                                                               \
    X(cuCtxGetDevice, int *)                                                                       \
    X(cuCtxSynchronize, void)                                                                      \
    X(cuEventCreate, cu_event *, unsigned)                                                         \
    X(cuEventRecord, cu_event, cu_stream)                                                          \
    X(cuEventSynchronize, cu_event)                                                                \
    X(cuEventElapsedTime, float *, cu_event, cu_event)                                             \
    X(cuEventDestroy_v2, cu_event)                                                                 \
    X(cuMemAlloc_v2, nv_u64 *, size_t)                                                             \
    X(cuMemFree_v2, nv_u64)                                                                        \
    X(cuMemcpyHtoD_v2, nv_u64, const void *, size_t)                                               \
    X(cuMemsetD8Async, nv_u64, unsigned char, size_t, cu_stream)

#define CUBLAS_FUNCTIONS(X)                                                                        \
    X(cublasCreate_v2, blas_handle *)                                                              \
    X(cublasDestroy_v2, blas_handle)                                                               \
    X(cublasGetVersion_v2, blas_handle, int *)                                                     \
    X(cublasSaxpy_v2, blas_handle, int, const float *, const float *, int, float *, int)           \
    X(cublasGemmEx, blas_handle, unsigned, unsigned, int, int, int, const void *, const void *,    \
      unsigned, int, const void *, unsigned, int, const void *, void *, unsigned, int, unsigned,   \
      int)
/* clang-format on */
