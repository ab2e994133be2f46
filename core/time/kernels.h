/* The time that one kernel's arithmetic takes, and that its bytes do. NAN where there is no rate.
 */
#pragma once

#include "hardware/catalogue.h"
#include "program/program.h"
#include "time/constants.h"

static inline const time_constants *constants_of(const gpu *g)
{
    return g->trial_constants ? g->trial_constants : &fitted_constants;
}

/* The datasheet's rate for matmuls of that type. */
double peak_flops(const gpu *g, dtype type);

/* The best that a large 16-bit matmul reaches for a moment. */
double ceiling_flops(const gpu *g);

/* A GPU's rates under a long load. */
typedef struct {
    const gpu *gpu;
    const time_constants *constants;
    double tensor_share, fp32_share; /* of the datasheet's, in large matmuls */
    bool flash_2;                    /* and not the kernel that was made for this GPU */
} kernel_rates;

kernel_rates rates_of(const gpu *g, bool flash_2);
double compute_seconds(const kernel_rates *r, const program_op *op, int64_t batch);
double memory_seconds(const kernel_rates *r, const program_op *op, int64_t batch);

/* The host's time to launch it. */
double launch_seconds(const kernel_rates *r, const program_op *op);
