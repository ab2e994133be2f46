/* Casts, and torch.autocast as it behaves on CUDA. */
#pragma once

#include "torch/graph.h"

tensor *cast(graph *g, tensor *x, dtype type); /* `x` itself if it has that type */
tensor *cast_contiguous(graph *g, tensor *x, dtype type);

/* Does nothing if the job has autocast off. */
void enter_autocast(graph *g);
void leave_autocast(graph *g);

/* An argument of an operator that autocast runs in 16 bits, or in fp32. Both accept NULL. */
tensor *autocast_half(graph *g, tensor *t);
tensor *autocast_float(graph *g, tensor *t);
