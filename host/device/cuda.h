/* The CUDA driver, loaded on demand. */
#pragma once

#include "base/error.h"
#include "host/device/cuda_api.h"

#define CUDA_LIBRARY "libcuda.so.1"

typedef struct {
    CUDA_FUNCTIONS(NV_POINTER)
} cuda;

/* Without `load`, finds it only if this process has loaded it already. */
bool cuda_find(cuda *api, bool load);

trainfit_status cuda_checked(const cuda *api, const char *call, unsigned code, trainfit_error *err);

/* Calls the driver, and gives a status. */
#define CUDA(api, err, name, ...) cuda_checked(api, #name, NV_CALL(api, name, __VA_ARGS__), err)
