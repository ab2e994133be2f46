/* torch.utils.checkpoint, of both kinds. */
#pragma once

#include "torch/autograd.h"

enum { MAX_SHARED = 4 };

/* One call of a layer. `shared` are its other arguments, such as the mask; some may be NULL. */
typedef struct layer_call {
    tensor *(*forward)(graph *g, const struct layer_call *call, tensor *x);
    const void *layer;
    tensor *shared[MAX_SHARED];
} layer_call;

/* Calls the layer, under the job's kind of checkpoint if it has one. */
tensor *call_layer(graph *g, const layer_call *call, tensor *x);

/* For the autograd engine. */
void checkpoint_save(graph *g, node *n, int slot, tensor *t);
void checkpoint_recompute(graph *g, checkpoint_frame *frame);
void checkpoint_keep_inputs(graph *g, const checkpoint_frame *frame);
