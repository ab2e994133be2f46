/* What the optimizers' files share. */
#pragma once

#include "sim/optimizer.h"

/* Returns its size. */
int64_t add_state(graph *g, const char *name, int64_t count, dtype type);

/* These work on one tensor at a time, in PyTorch's own operators, and make their own state. */
void adafactor_update(graph *g, const trained_tensor *t);
void muon_update(graph *g, const trained_tensor *t);
