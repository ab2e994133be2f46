/* What BERT, ViT and T5 share. */
#pragma once

#include "families/families.h"
#include "layers/attention.h"

typedef struct {
    int32_t module;
    linear_layer q, k, v;
} projections;

/* Queries from `x`, and keys and values from `source`; the output is [B, T, H × D]. The caller
 * fills in the rest of `in`, and holds its three tensors until its own module returns. */
attended attend_to(graph *g, const model *m, const projections *p, attention_inputs *in, tensor *x,
                   tensor *source);
void keep_projected(graph *g, const attention_inputs *in);

/* x[:, 0] */
tensor *first_token(graph *g, tensor *x);

/* CrossEntropyLoss over the last axis of the logits. */
model_outputs classify(graph *g, tensor *logits, tensor *labels);

/* To the config's labels. As a model's last layer, it is never quantized. */
linear_layer new_classifier(graph *g, const model *m);
