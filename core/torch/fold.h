/* Most of a decoder's layers do just what the one before did. A pass runs a few of them, and the
 * rest are copied into the trace afterwards. The trace is the same as if all had run. */
#pragma once

#include "model/model.h"
#include "torch/graph.h"

/* Decides which of the layers to leave out, once their parameters are loaded. */
void choose_fold(graph *g, const model *m);

static inline bool is_folded(const graph *g, int64_t layer)
{
    return layer >= g->fold.first_layer && layer < g->fold.end_layer;
}

/* After a backward pass: the gradients that the template got, its copies got too. */
void reach_folded_parameters(graph *g);

/* After a pass that began at that operator. If the layers that ran turn out to differ, this sets
 * `fold.failed` and ends the simulation. */
void unfold_pass(graph *g, int32_t first_op);
