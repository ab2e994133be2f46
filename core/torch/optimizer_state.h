/* What the optimizers' files share. */
#pragma once

#include "torch/optimizer.h"

/* Returns its size. */
int64_t add_state(graph *g, const char *name, int64_t count, dtype type);

/* These work on one tensor at a time, in PyTorch's own operators, and make their own state. */
void muon_update(graph *g, const trained_tensor *t);

/* Returns its update, which lives until the next tensor's replaces it; `last` may be NULL. */
tensor *adafactor_update(graph *g, const trained_tensor *t, const tensor *last);
