/* Calibration's work on an NVIDIA GPU, in its primary context. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/device/blas.h"
#include "host/device/cuda.h"
#include "host/system/loader.h"

typedef struct {
    CUBLAS_FUNCTIONS(NV_POINTER)
} cublas_functions;

typedef struct {
    blas base;
    cuda driver;
    cublas_functions api;
    int gpu;
    cu_context context;
    bool current;
    blas_handle handle;
    nv_u64 operand[OPERANDS];
} cublas;

static trainfit_status blas_checked(const char *call, unsigned code, trainfit_error *err)
{
    if (code == NV_SUCCESS)
        return TRAINFIT_OK;
    return fail_with(err, TRAINFIT_IO,
                     "%s failed with status %u; check that this cuBLAS suits the driver and the "
                     "GPU, or name another with --blas",
                     call, code);
}
#define CUBLAS(b, err, name, ...) blas_checked(#name, NV_CALL(&(b)->api, name, __VA_ARGS__), err)

static void *address(const cublas *b, int operand)
{
    return (void *)(uintptr_t)b->operand[operand]; /* NOLINT(performance-no-int-to-ptr) */
}

static trainfit_status upload(blas *self, int operand, int64_t offset, const void *data,
                              int64_t bytes, trainfit_error *err)
{
    const cublas *b = (cublas *)self;
    return CUDA(&b->driver, err, cuMemcpyHtoD_v2, b->operand[operand] + (nv_u64)offset, data,
                (size_t)bytes);
}

static trainfit_status gemm(blas *self, blas_type type, int m, int n, int k, trainfit_error *err)
{
    /* 16-bit matmuls accumulate in fp32, as PyTorch's do. */
    static const unsigned stored[BLAS_TYPES] = {BLAS_F32, BLAS_F32, BLAS_F16, BLAS_BF16, BLAS_F64};
    static const unsigned computed[BLAS_TYPES] = {
        BLAS_COMPUTE_F32, BLAS_COMPUTE_TF32, BLAS_COMPUTE_F32, BLAS_COMPUTE_F32, BLAS_COMPUTE_F64};
    static const float narrow[] = {0, 1};
    static const double wide[] = {0, 1};
    const void *zero = type == AS_FP64 ? (const void *)&wide[0] : &narrow[0];
    const void *one = type == AS_FP64 ? (const void *)&wide[1] : &narrow[1];
    const cublas *b = (cublas *)self;
    /* cuBLAS is column-major, so this is the transposed matmul. */
    return CUBLAS(b, err, cublasGemmEx, b->handle, BLAS_TRANSPOSED, BLAS_AS_IT_IS, n, m, k, one,
                  address(b, 1), stored[type], k, address(b, 0), stored[type], k, zero,
                  address(b, 2), stored[type], n, computed[type], BLAS_DEFAULT_ALGORITHM);
}

static trainfit_status axpy(blas *self, int count, trainfit_error *err)
{
    static const float scale = 1e-6F;
    const cublas *b = (cublas *)self;
    return CUBLAS(b, err, cublasSaxpy_v2, b->handle, count, &scale, address(b, 0), 1, address(b, 1),
                  1);
}

static trainfit_status synchronize(blas *self, trainfit_error *err)
{
    return CUDA(&((cublas *)self)->driver, err, cuCtxSynchronize, );
}

static void close_cublas(blas *self)
{
    cublas *b = (cublas *)self;
    if (b->handle)
        NV_CALL(&b->api, cublasDestroy_v2, b->handle);
    for (int i = 0; i < OPERANDS && b->operand[i]; i++)
        NV_CALL(&b->driver, cuMemFree_v2, b->operand[i]);
    if (b->current)
        NV_CALL(&b->driver, cuCtxPopCurrent_v2, &(cu_context){NULL});
    if (b->context)
        NV_CALL(&b->driver, cuDevicePrimaryCtxRelease_v2, b->gpu);
    free(b);
}

static trainfit_status enter_context(cublas *b, const device *d, trainfit_error *err)
{
    const cuda *api = &b->driver;
    if (!cuda_find(&b->driver, true))
        return refuse(err, "libcuda.so.1 cannot be loaded; install NVIDIA's driver, or give "
                           "--device cpu");
    TRY(CUDA(api, err, cuInit, 0));
    TRY(CUDA(api, err, cuDeviceGet, &b->gpu, (int)strtol(strchr(d->label, ':') + 1, NULL, 10)));
    TRY(CUDA(api, err, cuDevicePrimaryCtxRetain, &b->context, b->gpu));
    TRY(CUDA(api, err, cuCtxPushCurrent_v2, b->context));
    b->current = true;
    for (int i = 0; i < OPERANDS; i++)
        TRY(CUDA(api, err, cuMemAlloc_v2, &b->operand[i], (size_t)b->base.operand_bytes));
    return TRAINFIT_OK;
}

trainfit_status open_cublas(const device *d, const char *path, int64_t operand_bytes, blas **out,
                            trainfit_error *err)
{
    trainfit_error why;
    void *library = load_library(path, CUBLAS_NAMES, &why);
    if (!library)
        return refuse(err,
                      "%s; name cuBLAS with --blas (PyTorch's copy is under site-packages/nvidia), "
                      "or give --device cpu",
                      why.message);
    cublas *b = calloc(1, sizeof *b);
    if (!b)
        return out_of_memory(err);
    b->base = (blas){.threads = NAN,
                     .has = {true, d->has_bf16, true, d->has_bf16, true},
                     .operand_bytes = operand_bytes,
                     .write = upload,
                     .multiply = gemm,
                     .add = axpy,
                     .wait = synchronize,
                     .close = close_cublas};
    *out = &b->base;
    cublas_functions *api = &b->api;
    CUBLAS_FUNCTIONS(NV_LOAD)
    if (!api->cublasCreate_v2)
        return refuse(err, "%s is not cuBLAS; name another with --blas", path);

    int version = 0;
    TRY(enter_context(b, d, err));
    TRY(CUBLAS(b, err, cublasCreate_v2, &b->handle));
    TRY(CUBLAS(b, err, cublasGetVersion_v2, b->handle, &version));
    snprintf(b->base.library, sizeof b->base.library, "cuBLAS %d.%d.%d", version / 10000,
             version / 100 % 100, version % 100);
    return TRAINFIT_OK;
}
