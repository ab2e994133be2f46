/* docs/accuracy.md says what these rest on. */
#include "time/constants.h"

/* clang-format off */
const time_constants fitted_constants = {
    .of = {
        /*                     matmul  W/TFLOPS  fp32  older */
        [ARCH_VOLTA] =         {0.90,  3.98,     0.90, 1.00},
        [ARCH_TURING] =        {0.90,  4.12,     0.90, 1.00},
        [ARCH_AMPERE_HBM] =    {1.00,  1.95,     0.90, 1.00},
        [ARCH_AMPERE] =        {1.08,  4.41,     0.65, 1.00},
        [ARCH_ADA] =           {1.08,  2.35,     0.65, 1.00},
        [ARCH_HOPPER] =        {1.00,  1.43,     0.90, 0.62},
        [ARCH_BLACKWELL_HBM] = {1.00,  1.02,     0.90, 0.33},
        [ARCH_BLACKWELL] =     {1.08,  2.60,     0.65, 1.00},
        [ARCH_CDNA2] =         {0.80,  2.00,     0.80, 1.00},
        [ARCH_CDNA3] =         {0.70,  1.04,     0.70, 0.70},
        [ARCH_RDNA3] =         {0.92,  2.60,     0.45, 0.50},
        [ARCH_XE2] =           {0.70,  1.00,     0.75, 0.50},
        [ARCH_APPLE] =         {0.75,  1.00,     0.75, 0.65},
        [ARCH_ADRENO] =        {0.50,  1.00,     0.50, 0.65},
        [ARCH_CPU] =           {1.00,  1.00,     1.00, 1.00},
    },
    .sustained = 2.23,
    .tail_seconds = 8.18e-9,
    .unaligned = 0.45,
    .flash = 0.846,
    .newer_flash = 1.07,
    .attention_start_keys = 196,
    .efficient = 0.591,
    .bandwidth = 0.878,
    .dequantize = 0.485,
    .kernel_seconds = 3e-6,
    .python_launch_seconds = 20e-6,
    .autograd_launch_seconds = 12e-6,
    .quantized_launch_seconds = 80e-6,
    .fast_link = 0.75,
    .pcie_ring = 0.407,
    .network = 0.85,
    .pcie_copy = 0.75,
    .hop_seconds = 2e-6,
    .interference = 0.196,
    .host_bandwidth = 126e9,
    .host_process_bandwidth = 29.2e9,
    .cpu_attention = 0.5,
    .cpu_dispatch_seconds = 10e-6,
    .cpu_random_seconds = 11e-9,
    .compute_power = 0.95,
    .memory_power = 0.70,
    .idle_power = 0.20,
};
/* clang-format on */

const double usual_time_range[2] = {0.86, 1.17};
