/* The delta rule's Python loop over chunks, as one operator, so that a plan's cost does not grow
 * with the sequence. Its matmuls and what it saves are summed over the chunks. */
#pragma once

#include "torch/graph.h"

/* In fp32, as [B, heads, chunks, chunk, width]; `decay` has one number for each chunk. */
typedef struct {
    tensor *values, *decayed_keys, *queries, *keys, *scores, *decay;
} chunk_inputs;

/* The result is like `values`. */
tensor *chunk_loop(graph *g, const chunk_inputs *in);
