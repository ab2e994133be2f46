/* Whether the libraries that are loaded on demand load. */
#include <string.h>

#include "host/device/blas.h"
#include "host/device/cuda.h"
#include "host/device/nvml.h"
#include "host/doctor/doctor.h"
#include "host/hub/hub_http.h"
#include "host/system/loader.h"

/* The library, and all is well; or NULL, and the check has the loader's reason. */
static void *try_loading(const char *names, const char *symbol, const char *remedy, check *c)
{
    trainfit_error why;
    void *library = load_library("", names, &why);
    const char *file = library ? file_with_symbol(library, symbol) : NULL;
    if (file)
        conclude_check(c, CHECK_OK, NULL, "%s", file);
    else if (library)
        conclude_check(c, CHECK_FAILED, remedy, "the library of that name has no %s", symbol);
    else
        conclude_check(c, says_not_installed(why.message, names) ? CHECK_ABSENT : CHECK_FAILED,
                       remedy, "%s", why.message);
    return file ? library : NULL;
}

void check_cuda(machine *m, check *c)
{
    (void)m;
    void *library = try_loading(CUDA_LIBRARY, "cuInit", "install NVIDIA's driver", c);
    if (!library)
        return;
    trainfit_error why;
    gpu_uuid shown[MOST_GPUS];
    int count = cuda_order(shown, &why);
    const char *file = file_with_symbol(library, "cuInit");
    if (count < 0)
        conclude_check(c, CHECK_FAILED,
                       "see that nvidia-smi works, and that this library is the driver's and not a "
                       "toolkit's stub",
                       "%s: %.*s", file, (int)strcspn(why.message, ";"), why.message);
    else
        conclude_check(c, count ? CHECK_OK : CHECK_ABSENT, NULL, "%s, which shows %d GPU%s", file,
                       count, count == 1 ? "" : "s");
}

void check_cublas(machine *m, check *c)
{
    (void)m;
    try_loading(CUBLAS_NAMES, "cublasCreate_v2",
                "give calibrate --blas FILE; PyTorch has a copy under site-packages/nvidia", c);
}

void check_openblas(machine *m, check *c)
{
    enum { OPERAND_BYTES = 64 };
    if (!try_loading(OPENBLAS_NAMES, "cblas_sgemm",
                     "install it (Debian's libopenblas0), or give calibrate --blas FILE", c))
        return;
    trainfit_error why;
    blas *b = NULL;
    trainfit_status status = open_openblas(&m->devices[m->count - 1], "", OPERAND_BYTES, &b, &why);
    m->failed |= status == TRAINFIT_NO_MEMORY;
    if (status == TRAINFIT_OK)
        conclude_check(c, CHECK_OK, NULL, "%s", b->library);
    else
        conclude_from_error(c, CHECK_FAILED, &why);
    if (b)
        b->close(b);
}

void check_curl(machine *m, check *c)
{
    (void)m;
    try_loading(CURL_NAMES, "curl_easy_perform",
                "install it (Debian's libcurl4), or give the model's config.json", c);
}
