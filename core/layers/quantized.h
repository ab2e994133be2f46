/* Quantized linear layers: bitsandbytes' 4-bit and 8-bit ones, as version 0.50 runs them on CUDA,
 * and those of checkpoints that are stored in another format. */
#pragma once

#include "torch/graph.h"

/* [out, in] of a weight that may stand for several. */
static inline shape matrix_of(const tensor *weight)
{
    return FIXED(dim(weight, -2), dim(weight, -1));
}

/* The size of a weight's codes, without its scales. */
int64_t packed_bytes(const graph *g, const tensor *weight);

/* Replaces a loaded weight's storage by codes and scales. */
void quantize(graph *g, tensor *weight);

/* Gives a weight the codes and scales that its checkpoint has. */
void load_as_stored(graph *g, tensor *weight);

/* The matrix of a 4-bit weight, or of one in a checkpoint's own format. */
tensor *dequantized_weight(graph *g, const tensor *weight, dtype type);

/* `weight` is [out, in]; `bias` may be NULL. */
tensor *quantized_linear(graph *g, tensor *x, tensor *weight, tensor *bias);
