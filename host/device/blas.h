/* A BLAS library and three operands on its device: all that calibration runs. */
#pragma once

#include "base/error.h"
#include "host/device/machine.h"

typedef enum { AS_FP32, AS_TF32, AS_FP16, AS_BF16, AS_FP64, BLAS_TYPES } blas_type;
enum { OPERANDS = 3 };

typedef struct blas blas;
struct blas {
    char library[160];
    double threads; /* NAN on a GPU */
    bool has[BLAS_TYPES];
    int64_t operand_bytes; /* the room in each */

    trainfit_status (*write)(blas *self, int operand, int64_t offset, const void *data,
                             int64_t bytes, trainfit_error *err);
    /* These two may return before the work is done. [m, k] times [n, k] transposed, as a linear
     * layer has it; and one fp32 operand scaled and added to another. */
    trainfit_status (*multiply)(blas *self, blas_type type, int m, int n, int k,
                                trainfit_error *err);
    trainfit_status (*add)(blas *self, int count, trainfit_error *err);
    trainfit_status (*wait)(blas *self, trainfit_error *err);
    /* Swaps the matmuls' result for untouched pages. NULL where the memory is not paged in. */
    trainfit_status (*renew)(blas *self, trainfit_error *err);
    void (*close)(blas *self);
};

/* `path` names the library, or is empty. `*out` is the caller's to close if it is not NULL, also on
 * failure. */
typedef trainfit_status blas_open_fn(const device *d, const char *path, int64_t operand_bytes,
                                     blas **out, trainfit_error *err);
blas_open_fn open_openblas, open_cublas;

#define OPENBLAS_NAMES                                                                             \
    "libopenblas.so.0|libopenblas.so|libopenblas.0.dylib|"                                         \
    "/opt/homebrew/opt/openblas/lib/libopenblas.0.dylib"

/* 12 comes before 13, which needs a newer driver and has dropped Volta. */
#define CUBLAS_NAMES                                                                               \
    "libcublas.so.12|libcublas.so.13|libcublas.so.11|/usr/local/cuda/lib64/libcublas.so"
