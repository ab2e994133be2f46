/* What GPUs of one generation have in common: their kernels, and the memory that is not the job's.
 */
#pragma once

#include "base/common.h"

typedef enum {
    ARCH_VOLTA,
    ARCH_TURING,
    ARCH_AMPERE_HBM,
    ARCH_AMPERE,
    ARCH_ADA,
    ARCH_HOPPER,
    ARCH_BLACKWELL_HBM,
    ARCH_BLACKWELL,
    ARCH_CDNA2,
    ARCH_CDNA3,
    ARCH_RDNA3,
    ARCH_XE2,
    ARCH_APPLE,
    ARCH_ADRENO,
    ARCH_CPU,
    ARCHITECTURES
} architecture_id;

typedef struct {
    const char *name;
    int64_t reserve_bytes;        /* the driver's, unless the card has a figure of its own */
    int64_t context_bytes;        /* the process's, outside PyTorch's allocator, */
    int multiprocessors;          /* on a chip with this many; */
    int resident_threads;         /* of each. Both are 0 if one context stands for every chip */
    int64_t workspace_bytes;      /* the BLAS library's, for each thread, inside the allocator */
    double pcie_bytes_per_second; /* in each direction; 0 without PCIe */
    double system_share;          /* of unified memory, which the system does not give to the GPU */
    int flash_version; /* of the flash-attn that was made for it, if that is later than 2 */
    bool efficient_sdpa, flash_sdpa, flash_attn, tf32;
    bool cuda_allocator; /* if not, replaying CUDA's allocator is an approximation */
} architecture;

extern const architecture architectures[ARCHITECTURES];

/* The nearest generation to a CUDA compute capability. */
architecture_id cuda_architecture(int major, int minor);

/* What torch.cuda gives for it, as major * 10 + minor; 0 if PyTorch has another name for it. */
int compute_capability(architecture_id id);

/* ARCHITECTURES if there is none of that name. */
architecture_id architecture_named(const char *name);
