#pragma once

#include "torch/optimizer_state.h"

trained_tensor whole_tensor(const parameter *p);

/* optimizer.step(), which makes its state the first time, wherever the graph's `place` is. */
void update_tensors(graph *g, const trained_tensor *list, int32_t count);

/* The same; under --offload on the host, which then has its own weights and gradients. */
void update_where_offloaded(graph *g, const trained_tensor *list, int32_t count);

/* That for every parameter with a gradient, and zero_grad(set_to_none=True). */
void optimizer_step(graph *g);

/* The same for one parameter, from inside the backward pass. */
void step_in_backward(graph *g, tensor *weight);
