/* What goes to the host's memory and comes back. */
#pragma once

#include "torch/optimizer.h"

/* Between the host and the GPU, in either direction. */
void transfer(graph *g, int64_t bytes, bool overlapped);

/* As update_tensors; under --offload on the host, which then has its own weights and gradients. */
void update_where_offloaded(graph *g, const trained_tensor *list, int32_t count);

/* What autograd keeps for a saved tensor: itself, or under --activation-offload a copy on the host.
 */
tensor *pack_saved(graph *g, tensor *t);

/* The reverse. Accepts NULL. */
tensor *unpack_saved(graph *g, tensor *t);
