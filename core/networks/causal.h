/* What causal language models share: their inputs, and the head and loss after the decoder. */
#pragma once

#include "networks/network.h"

typedef struct {
    const void *decoder;
    /* Returns the last hidden state. */
    tensor *(*forward)(graph *g, const void *decoder, const micro_batch *batch);
    linear_layer head;
} language_model;

typedef language_model decoder_builder(graph *g, const model *m);

/* AutoModelForCausalLM; for the task of a reward model, AutoModelForSequenceClassification. */
network new_causal_model(graph *g, const model *m, decoder_builder *build);
