/* Every fitted number in trainfit. They belong to time and power; memory has none.
 * bench/fit_time/ fits them, and says which are only estimates. */
#pragma once

#include "hardware/architecture.h"

typedef struct {
    double matmul;           /* the share of the datasheet's rate that ample power would give */
    double watts_per_tflops; /* that this takes; a card with fewer lowers its clock */
    double fp32_matmul;      /* the share in fp32, without TF32 */
    double older_kernels;    /* the share of its tensor cores that kernels made for Ampere reach */
} architecture_constants;

typedef struct time_constants {
    architecture_constants of[ARCHITECTURES];

    double sustained;    /* under a long load, the clock of a short one is raised to this power */
    double tail_seconds; /* that a matmul's last, part-empty wave of tiles wastes for each of k */
    double unaligned;    /* the share of its rate that a 16-bit matmul keeps with odd row lengths */
    /* Attention's shares of the rate of large matmuls: FlashAttention 2, the kernels made for
     * Hopper and later, and the memory-efficient one. */
    double flash, newer_flash, efficient;
    double attention_start_keys; /* that take as long as loading a query and storing its result */
    double bandwidth;      /* the share of the datasheet's that element-wise kernels sustain */
    double dequantize;     /* and that bitsandbytes' dequantization does */
    double kernel_seconds; /* for the GPU to start and drain any kernel */

    /* The host's time to launch one kernel. */
    double python_launch_seconds, autograd_launch_seconds, quantized_launch_seconds;

    /* Shares of a link's rate: in rings over NVLink, PCIe and a network; and in copies. */
    double fast_link, pcie_ring, network, pcie_copy;
    double hop_seconds;  /* for each step of a ring */
    double interference; /* the share of a hidden transfer's time that kernels lose to it */
    double host_bandwidth, host_process_bandwidth; /* that an optimizer gets from a machine's RAM */

    double cpu_attention;        /* its fused kernel's share of the rate of large matmuls */
    double cpu_dispatch_seconds; /* for PyTorch to reach each kernel */
    double cpu_random_seconds;   /* for each element of a dropout mask, which one thread draws */

    double compute_power, memory_power, idle_power; /* shares of the power limit */
} time_constants;

extern const time_constants fitted_constants;

/* Eight in ten runs that the constants were not fitted to took between these multiples of their
 * planned time. */
extern const double usual_time_range[2];
