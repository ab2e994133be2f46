/* The head of a causal language model, and its loss. */
#pragma once

#include "layers/modules.h"

typedef struct {
    tensor *loss, *logits; /* a loss that holds no logits leaves those NULL */
} model_outputs;

model_outputs head_and_loss(graph *g, const model *m, const linear_layer *head, tensor *hidden,
                            tensor *labels);
