/* What the NVIDIA back end's files share. */
#pragma once

#include "host/device/backend.h"
#include "host/device/nvml_api.h"

enum { MOST_GPUS = 64 };

typedef struct {
    NVML_FUNCTIONS(NV_POINTER)
    int64_t owner;           /* the process that initialized it */
    bool distrust_processes; /* this driver's entries have another size */
} nvml;

typedef struct {
    const nvml *api;
    const char *root;
    nv_handle card;  /* NULL if it was lost before it could be opened */
    nv_handle slice; /* its MIG instance, or NULL */
    bool unified;
    bool module_power; /* only the whole module's power is reported, with its CPU */
} nvml_gpu;

/* The library, not yet initialized; or NULL. */
void *load_nvml(const machine *m, trainfit_error *why);

void nvml_read(device *self, reading *out);
int nvml_processes(device *self, gpu_process *out, int most);

/* Whether the card reports power for its module, and none for the GPU alone. */
bool has_only_module_power(const nvml_gpu *g);

typedef struct {
    char text[48];
} gpu_uuid;

/* The GPUs that CUDA shows, in its order, without initializing it in this process; -1 if unknown.
 */
int cuda_order(gpu_uuid out[MOST_GPUS], trainfit_error *why);
