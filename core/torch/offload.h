/* What goes to the host's memory and comes back. */
#pragma once

#include "torch/graph.h"

/* Between the host and the GPU, in either direction. */
void transfer(graph *g, int64_t bytes, bool overlapped);

/* What autograd keeps for a saved tensor: itself, or under --activation-offload a copy on the host.
 */
tensor *pack_saved(graph *g, tensor *t);

/* The reverse. Accepts NULL. */
tensor *unpack_saved(graph *g, tensor *t);

/* At the end of a forward pass, when the last copies are done. */
void finish_offloading(graph *g);

/* Something is saved that is not offloaded, which still moves the others along. */
void count_save(graph *g);

/* What a node reloaded stays until the next node to reload anything is done. Takes each node's,
 * some of which may be NULL; and none when the backward pass ends. */
void hand_over_reloaded(graph *g, tensor *const saved[], int count);
