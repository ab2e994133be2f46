/* Optimizers that treat a weight as a matrix: transformers' Adafactor, and torch.optim.Muon. */
#pragma once

#include "torch/optimizer_state.h"

/* These work on one tensor at a time, in PyTorch's own operators, and make their own state. */
void muon_update(graph *g, const trained_tensor *t);

/* Returns its update, which lives until the next tensor's replaces it; `last` may be NULL. */
tensor *adafactor_update(graph *g, const trained_tensor *t, const tensor *last);
