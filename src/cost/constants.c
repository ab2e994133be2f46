/* docs/accuracy.md says what these rest on. */
#include "cost/constants.h"

/* clang-format off */
const gpu_efficiency gpu_efficiencies[ARCHITECTURES] = {
    /*                      matmul  fp32   flash  efficient  TFLOPS/W */
    [ARCH_VOLTA] =         {0.72,   0.85,  0.25,  0.25,      0.40},
    [ARCH_TURING] =        {0.72,   0.50,  0.25,  0.25,      0.48},
    [ARCH_AMPERE_HBM] =    {0.72,   0.90,  0.52,  0.30,      1.00},
    [ARCH_AMPERE] =        {1.00,   0.62,  0.80,  0.45,      0.45},
    [ARCH_ADA] =           {1.00,   0.62,  0.85,  0.45,      0.70},
    [ARCH_HOPPER] =        {0.70,   0.75,  0.35,  0.15,      2.00},
    [ARCH_BLACKWELL_HBM] = {0.65,   0.75,  0.20,  0.08,      2.50},
    [ARCH_BLACKWELL] =     {1.00,   0.62,  0.85,  0.45,      0.70},
    [ARCH_CDNA2] =         {0.65,   0.80,  0.35,  0.30,      1.00},
    [ARCH_CDNA3] =         {0.50,   0.60,  0.25,  0.20,      2.00},
    [ARCH_RDNA3] =         {0.75,   0.45,  0.30,  0.25,      1.00},
    [ARCH_XE2] =           {0.70,   0.75,  0.30,  0.25,      1.00},
    [ARCH_APPLE] =         {0.75,   0.75,  0.40,  0.40,      1.00},
    [ARCH_ADRENO] =        {0.50,   0.50,  0.30,  0.30,      1.00},
    [ARCH_CPU] =           {1.00,   1.00,  0.70,  0.70,      1.00},
};
/* clang-format on */

const common_efficiency efficiency = {
    .fp32_attention = 0.35,
    .bandwidth = 0.85,
    .dequantize = 0.50,
    .kernel_seconds = 3e-6,
    .python_launch_seconds = 20e-6,
    .autograd_launch_seconds = 12e-6,
    .cpu_dispatch_seconds = 5e-6,
    .fast_link = 0.75,
    .pcie_ring = 0.40,
    .network = 0.85,
    .pcie_copy = 0.75,
    .hop_seconds = 2e-6,
    .host_bandwidth = 140e9,
    .host_process_bandwidth = 30e9,
    .compute_power = 0.95,
    .memory_power = 0.70,
    .idle_power = 0.20,
};
