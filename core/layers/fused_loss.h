/* Losses that take the head's weight and never hold all the logits. */
#pragma once

#include "torch/graph.h"

/* Liger's, which works out both gradients in the forward pass. */
tensor *fused_linear_loss(graph *g, tensor *hidden, tensor *weight);

/* TRL's, which works the logits out again in backward, tile by tile. */
tensor *chunked_linear_loss(graph *g, tensor *hidden, tensor *weight);
