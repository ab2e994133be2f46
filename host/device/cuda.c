#include "host/device/cuda.h"

#include <dlfcn.h>

bool cuda_find(cuda *api, bool load)
{
    /* Never closed: the driver's library leaves threads and exit handlers behind. */
    void *library = dlopen(CUDA_LIBRARY, RTLD_LAZY | RTLD_LOCAL | (load ? 0 : RTLD_NOLOAD));
    if (!library)
        return false;
    CUDA_FUNCTIONS(NV_LOAD)
    return true;
}

trainfit_status cuda_checked(const cuda *api, const char *call, unsigned code, trainfit_error *err)
{
    if (code == NV_SUCCESS)
        return TRAINFIT_OK;
    const char *name = NULL;
    NV_CALL(api, cuGetErrorName, code, &name);
    return fail_with(err, TRAINFIT_IO, "CUDA's %s failed with %s (%u); %s", call,
                     name ? name : "an error", code,
                     code == CU_OUT_OF_MEMORY ? "free some of the GPU's memory"
                                              : "check the driver, and the work that ran before");
}
