/* The weights that LoRA adds to a module. */
#pragma once

#include "torch/graph.h"

/* All are NULL on a module that is not a target. */
typedef struct {
    tensor *a, *b;
    tensor *magnitude; /* with --dora */
} adapter;
