#include "standin_gpu.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "host/device/cuda.h"
#include "support.h"

static cuda api;
static cu_context context;

static void *symbol(const char *name)
{
    void *found = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
    assert_non_null(found);
    return found;
}

void attach_gpu(const char *name, int enter)
{
    setenv("STANDIN_GPUS", name, 1);
    setenv("STANDIN_CUDA_ORDER", "0", 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    assert_true(cuda_find(&api, true));
    assert_int_equal(api.cuInit(0), 0);
    if (enter) {
        assert_int_equal(api.cuDevicePrimaryCtxRetain(&context, 0), 0);
        assert_int_equal(api.cuCtxPushCurrent_v2(context), 0);
    }
}

int detach_gpu(void)
{
    int (*outstanding)(void) = NULL;
    if (context) {
        api.cuCtxPopCurrent_v2(&context);
        api.cuDevicePrimaryCtxRelease_v2(0);
    }
    context = NULL;
    unsetenv("STANDIN_GPUS");
    unsetenv("STANDIN_FAULTS");
    unsetenv("STANDIN_CUDA_FAULT");
    *(void **)&outstanding = symbol("standin_outstanding");
    return outstanding();
}

void enqueue(void *stream, double seconds)
{
    static void (*add)(void *, double);
    if (!add)
        *(void **)&add = symbol("standin_enqueue");
    add(stream, seconds);
}
