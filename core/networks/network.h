/* A model whose modules have been built, as a trainer sees it. */
#pragma once

#include "layers/loss.h"
#include "layers/stack.h"

typedef struct {
    tensor *inputs;  /* tokens, [B, T]; or pixels, or features */
    tensor *padding; /* [B, T], or NULL */
    tensor *labels;
} micro_batch;

typedef struct {
    const void *self;
    micro_batch (*collate)(graph *g, const void *self, batch_shape size);
    model_outputs (*forward)(graph *g, const void *self, const micro_batch *batch);
} network;

/* [B, width], which stays on the device. */
tensor *new_input(graph *g, const char *name, int64_t width, dtype type);

/* Tokens that are their own labels. */
micro_batch collate_tokens(graph *g, const void *self, batch_shape size);
