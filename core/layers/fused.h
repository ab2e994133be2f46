/* Liger's kernels, each of which stands for several of PyTorch's and saves less. */
#pragma once

#include "torch/graph.h"

/* `kernel` is one of FUSE_NORM, FUSE_ROPE and FUSE_MLP. */
static inline bool fuses(const graph *g, int kernel)
{
    return g->spec->fused_kernels & kernel;
}

tensor *fused_rms_norm(graph *g, tensor *x, tensor *weight, bool in_place_backward);

/* Of the whole width of [B, H, T, D], in place. */
tensor *fused_rotation(graph *g, tensor *x, tensor *cos, tensor *sin);

/* activation(gate) * up */
tensor *fused_gate(graph *g, tensor *gate, tensor *up);
