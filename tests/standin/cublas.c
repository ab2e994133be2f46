/* A stand-in for libcublas.so.12: it checks its arguments, and takes the time of queue.h's rates.
 */
#include <stdint.h>

#include "host/device/cuda_api.h"
#include "queue.h"

#pragma GCC visibility push(default)
#define DECLARE(name, ...) unsigned name(__VA_ARGS__);
CUBLAS_FUNCTIONS(DECLARE)
#pragma GCC visibility pop

enum { INVALID_VALUE = 7 };

static struct blas_handle {
    int open;
} the_handle;

static int overflows(const void *address, double bytes)
{
    return bytes > (double)((uintptr_t)address >> 32);
}

unsigned cublasCreate_v2(blas_handle *handle)
{
    *handle = &the_handle;
    the_handle.open = 1;
    return 0;
}

unsigned cublasDestroy_v2(blas_handle handle)
{
    handle->open = 0;
    return 0;
}

unsigned cublasGetVersion_v2(blas_handle handle, int *version)
{
    *version = 120804;
    return !handle->open;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is cuBLAS's */
unsigned cublasSaxpy_v2(blas_handle handle, int count, const float *scale, const float *x,
                        int x_step, float *y, int y_step)
{
    if (!handle->open || !scale || overflows(x, 4.0 * count * x_step) ||
        overflows(y, 4.0 * count * y_step))
        return INVALID_VALUE;
    standin_enqueue(0, STANDIN_KERNEL_SECONDS + 12.0 * count / STANDIN_BANDWIDTH);
    return 0;
}

unsigned cublasGemmEx(blas_handle handle, unsigned a_turn, unsigned b_turn, int m, int n, int k,
                      const void *alpha, const void *a, unsigned a_type, int a_lead, const void *b,
                      unsigned b_type, int b_lead, const void *beta, void *c, unsigned c_type,
                      int c_lead, unsigned compute, int algorithm)
{
    int wide = a_type == BLAS_F64;
    double size = wide ? 8 : a_type == BLAS_F32 ? 4 : 2;
    double product = wide ? *(const double *)alpha - *(const double *)beta
                          : *(const float *)alpha - *(const float *)beta;
    if (!handle->open || product != 1 || algorithm != BLAS_DEFAULT_ALGORITHM || a_type != b_type ||
        a_type != c_type || wide != (compute == BLAS_COMPUTE_F64) || a_lead < (a_turn ? k : m) ||
        b_lead < (b_turn ? n : k) || c_lead < m || overflows(a, size * m * k) ||
        overflows(b, size * n * k) || overflows(c, size * m * n))
        return INVALID_VALUE;
    double rate =
        STANDIN_FP32_FLOPS * (size == 2 ? 4 : 4 / size) * (compute == BLAS_COMPUTE_TF32 ? 2 : 1);
    standin_enqueue(0, STANDIN_KERNEL_SECONDS + 2.0 * m * n * k / rate);
    return 0;
}
