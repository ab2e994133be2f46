/* Every fitted number in trainfit. They belong to time and power; memory has none. */
#pragma once

#include "device/architecture.h"

typedef struct {
    double matmul;          /* the share of the datasheet's rate that large products sustain */
    double fp32_matmul;     /* the same in fp32, without TF32 */
    double flash;           /* the same for FlashAttention */
    double efficient;       /* and for the memory-efficient attention kernel */
    double tflops_per_watt; /* in 16 bits, which caps the rate of cards with little power */
} gpu_efficiency;

extern const gpu_efficiency gpu_efficiencies[ARCHITECTURES];

typedef struct {
    double fp32_attention; /* the share of the fp32 rate that fused attention sustains */
    double bandwidth;      /* the share that element-wise kernels sustain */
    double dequantize;     /* and that bitsandbytes' dequantization does */
    double kernel_seconds; /* for the GPU to start and drain any kernel */
    double python_launch_seconds, autograd_launch_seconds; /* of the host's time for each kernel */
    double cpu_dispatch_seconds; /* for PyTorch to reach each kernel on a CPU */
    /* Shares of a link's rate: in rings over NVLink, over PCIe and over a network; and in copies.
     */
    double fast_link, pcie_ring, network, pcie_copy;
    double hop_seconds;                            /* for each step of a ring */
    double host_bandwidth, host_process_bandwidth; /* that an optimizer gets from a machine's RAM */
    double compute_power, memory_power, idle_power; /* shares of the power limit */
} common_efficiency;

extern const common_efficiency efficiency;
