/* torchao's NF4Tensor, which is written in PyTorch's own operators. */
#pragma once

#include "torch/graph.h"

tensor *nf4_linear(graph *g, tensor *x, tensor *weight, tensor *bias);
