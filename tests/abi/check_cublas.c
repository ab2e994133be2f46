/* Compiles only if device/cuda_api.h agrees with the CUDA toolkit's cublas_v2.h. */
#include <cublas_v2.h>

#include "host/device/cuda_api.h"
#include "same.h"

/* clang-format off */
SAME(BLAS_AS_IT_IS, CUBLAS_OP_N)
SAME(BLAS_TRANSPOSED, CUBLAS_OP_T)
SAME(BLAS_DEFAULT_ALGORITHM, CUBLAS_GEMM_DEFAULT)
SAME(BLAS_F16, CUDA_R_16F)
SAME(BLAS_BF16, CUDA_R_16BF)
SAME(BLAS_F32, CUDA_R_32F)
SAME(BLAS_F64, CUDA_R_64F)
SAME(BLAS_COMPUTE_F32, CUBLAS_COMPUTE_32F)
SAME(BLAS_COMPUTE_F64, CUBLAS_COMPUTE_64F)
SAME(BLAS_COMPUTE_TF32, CUBLAS_COMPUTE_32F_FAST_TF32)
/* clang-format on */

#define blas_handle cublasHandle_t
CUBLAS_FUNCTIONS(SAME_SIGNATURE)
