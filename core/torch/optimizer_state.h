/* What the optimizers' files share. */
#pragma once

#include "torch/graph.h"

/* What an optimizer updates: a parameter, or this GPU's share of some. */
typedef struct {
    int32_t module;
    shape size;
    dtype type;
    bool embedding;
} trained_tensor;

/* Returns its size. */
int64_t add_state(graph *g, const char *name, int64_t count, dtype type);
