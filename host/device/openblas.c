/* Calibration's work on the CPU. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/strings.h"
#include "host/device/blas.h"
#include "host/system/loader.h"

enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 };

typedef struct {
    blas base;
    void (*sgemm)(int, int, int, int, int, int, float, const float *, int, const float *, int,
                  float, float *, int);
    void (*dgemm)(int, int, int, int, int, int, double, const double *, int, const double *, int,
                  double, double *, int);
    void (*saxpy)(int, float, const float *, int, float *, int);
    void (*set_threads)(int);
    int threads_before;
    void *operand[OPERANDS];
} openblas;

static trainfit_status write_operand(blas *self, int operand, int64_t offset, const void *data,
                                     int64_t bytes, trainfit_error *err)
{
    (void)err;
    memcpy((char *)((openblas *)self)->operand[operand] + offset, data, (size_t)bytes);
    return TRAINFIT_OK;
}

static trainfit_status multiply(blas *self, blas_type type, int m, int n, int k,
                                trainfit_error *err)
{
    const openblas *b = (openblas *)self;
    void *const *x = b->operand;
    (void)err;
    if (type == AS_FP64)
        b->dgemm(ROW_MAJOR, AS_IT_IS, TRANSPOSED, m, n, k, 1, x[0], k, x[1], k, 0, x[2], n);
    else
        b->sgemm(ROW_MAJOR, AS_IT_IS, TRANSPOSED, m, n, k, 1, x[0], k, x[1], k, 0, x[2], n);
    return TRAINFIT_OK;
}

static trainfit_status add(blas *self, int count, trainfit_error *err)
{
    const openblas *b = (openblas *)self;
    (void)err;
    b->saxpy(count, 1e-6F, b->operand[0], 1, b->operand[1], 1);
    return TRAINFIT_OK;
}

static trainfit_status no_wait(blas *self, trainfit_error *err)
{
    (void)self, (void)err;
    return TRAINFIT_OK;
}

static trainfit_status renew(blas *self, trainfit_error *err)
{
    void **result = &((openblas *)self)->operand[OPERANDS - 1];
    free(*result);
    *result = aligned_alloc(64, (size_t)self->operand_bytes);
    return *result ? TRAINFIT_OK : out_of_memory(err);
}

static void close_openblas(blas *self)
{
    openblas *b = (openblas *)self;
    if (b->threads_before)
        b->set_threads(b->threads_before);
    for (int i = 0; i < OPERANDS; i++)
        free(b->operand[i]);
    free(b);
}

trainfit_status open_openblas(const device *d, const char *path, int64_t operand_bytes, blas **out,
                              trainfit_error *err)
{
    trainfit_error why;
    void *library = load_library(path, OPENBLAS_NAMES, &why);
    if (!library)
        return refuse(err, "%s; install OpenBLAS (Debian's libopenblas0), or name it with --blas",
                      why.message);
    openblas *b = calloc(1, sizeof *b);
    if (!b)
        return out_of_memory(err);
    b->base = (blas){.has = {[AS_FP32] = true, [AS_FP64] = true},
                     .operand_bytes = operand_bytes,
                     .write = write_operand,
                     .multiply = multiply,
                     .add = add,
                     .wait = no_wait,
                     .renew = renew,
                     .close = close_openblas};
    *out = &b->base;

    const char *(*configuration)(void) = NULL;
    const char *(*kernels)(void) = NULL;
    int (*threads)(void) = NULL;
    *(void **)&b->sgemm = dlsym(library, "cblas_sgemm");
    *(void **)&b->dgemm = dlsym(library, "cblas_dgemm");
    *(void **)&b->saxpy = dlsym(library, "cblas_saxpy");
    *(void **)&b->set_threads = dlsym(library, "openblas_set_num_threads");
    *(void **)&threads = dlsym(library, "openblas_get_num_threads");
    *(void **)&configuration = dlsym(library, "openblas_get_config");
    *(void **)&kernels = dlsym(library, "openblas_get_corename");
    if (!kernels || !b->sgemm || !b->dgemm || !b->saxpy || !b->set_threads || !threads ||
        !configuration || strstr(configuration(), "USE64BITINT"))
        return refuse(err, "%s is not OpenBLAS with 32-bit CBLAS; name another with --blas",
                      *path ? path : "libopenblas");
    const char *words = configuration(); /* its name, its version, and then build flags */
    char word[32];
    for (int i = 0; i < 2 && next_item(&words, ' ', word, sizeof word); i++)
        append_item(b->base.library, sizeof b->base.library, " ", word);
    append_item(b->base.library, sizeof b->base.library, " for ", kernels());

    /* It counts the machine's cores, of which a container's quota may allow only a few. */
    b->threads_before = threads();
    b->base.threads = fmin(b->threads_before, d->cores);
    b->set_threads((int)b->base.threads);
    for (int i = 0; i < OPERANDS; i++) {
        b->operand[i] = aligned_alloc(64, (size_t)operand_bytes);
        if (!b->operand[i])
            return out_of_memory(err);
    }
    return TRAINFIT_OK;
}
