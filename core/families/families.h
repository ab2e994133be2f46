/* A family's file builds its modules and runs them. */
#pragma once

#include "layers/loss.h"
#include "layers/stack.h"

typedef struct {
    tensor *inputs;  /* tokens, [B, T]; or pixels, or features */
    tensor *padding; /* [B, T], or NULL */
    tensor *labels;
} micro_batch;

/* What a trainer sees of any model. */
typedef struct {
    const void *self;
    micro_batch (*collate)(graph *g, const void *self, batch_shape size);
    model_outputs (*forward)(graph *g, const void *self, const micro_batch *batch);
} network;

network new_network(graph *g, const model *m);
network new_causal_model(graph *g, const model *m);
network new_bert(graph *g, const model *m);
network new_vit(graph *g, const model *m);
network new_t5(graph *g, const model *m);
network new_perceptron(graph *g, const model *m);

/* [B, width], which stays on the device. */
tensor *new_input(graph *g, const char *name, int64_t width, dtype type);

/* Tokens that are their own labels. */
micro_batch collate_tokens(graph *g, const void *self, batch_shape size);

/* ---- Decoders of causal language models, whose head and loss are common. ---- */

typedef struct {
    const void *decoder;
    /* Returns the last hidden state. */
    tensor *(*forward)(graph *g, const void *decoder, const micro_batch *batch);
    linear_layer head;
} language_model;

language_model new_language_model(graph *g, const model *m);
language_model new_llama(graph *g, const model *m);
language_model new_gpt2(graph *g, const model *m);
language_model new_gemma4(graph *g, const model *m);
language_model new_nemotron(graph *g, const model *m);

/* A multimodal model's towers and projectors: weights that text never reaches. */
void declare_towers(graph *g, int32_t parent, const model *m);
