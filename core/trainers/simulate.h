/* Runs a model's training step over shapes, into a trace. */
#pragma once

#include "base/arena.h"
#include "model/model.h"
#include "program/trace.h"
#include "spec/job.h"

/* The fused kernels that scaled_dot_product_attention has on a class of GPU. */
typedef enum {
    SDPA_MATH_ONLY,
    SDPA_EFFICIENT, /* before Ampere: fp16 and fp32, and no grouped queries */
    SDPA_FLASH,     /* that in bf16 too, and FlashAttention for unmasked 16-bit inputs */
    SDPA_CPU,       /* one kernel for any type, mask and grouping, but not for dropout */
} sdpa_kernels;

/* The last two give the same trace, and differ in the time that they take. */
typedef enum { LOAD_ONLY, EVERY_LAYER, FOLDING_LAYERS } extent;

/* The job's precision and length must be resolved. Only whether its batch is 1 matters.
 * `work` is the caller's so that several simulations can use the same pages, and so is `out`, to
 * trace_free, also on failure. */
trainfit_status simulate(const model *m, const job *j, sdpa_kernels kernels, extent how,
                         arena *work, trace *out, trainfit_error *err);

/* Counts the model's parameters without running a step, so with no optimizer state. */
trainfit_status take_inventory(const model *m, const job *j, trace_inventory *out,
                               trainfit_error *err);
