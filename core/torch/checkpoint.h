/* torch.utils.checkpoint, of both kinds. */
#pragma once

#include "torch/autograd.h"

enum { MAX_SHARED = 4 };

/* One call of a layer. `shared` are its other arguments, such as the mask; some may be NULL. */
typedef struct layer_call {
    tensor *(*forward)(graph *g, const struct layer_call *call, tensor *x);
    tensor *shared[MAX_SHARED];
    void *context; /* the family's, for whatever else a pass gives its layers */
    const void *layer;
    int32_t module;
} layer_call;

/* Calls the layer, under the job's kind of checkpoint if it has one. */
tensor *call_layer(graph *g, const layer_call *call, tensor *x);
