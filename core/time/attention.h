/* The time of a fused attention kernel's arithmetic. NAN where there is no rate. */
#pragma once

#include "time/kernels.h"

double attention_seconds(const kernel_rates *r, const program_op *op, int64_t batch);
