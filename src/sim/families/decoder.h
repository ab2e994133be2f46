/* What decoders have around their layers: an embedding, masks, rotary tables, a norm and a head. */
#pragma once

#include "sim/blocks/blocks.h"
#include "sim/families/families.h"

enum { ROTATED_KINDS = LAYER_SLIDING + 1 };

typedef struct {
    const model *model;
    int32_t module, list; /* `list` is the parent of the layers */
    embedding_layer embedding;
    norm_layer norm;
    rotary_layer rotary[ROTATED_KINDS];
} decoder;

/* A family declares its layers between these two. The second returns the head. */
decoder begin_decoder(graph *g, const model *m, const char *embedding_name);
linear_layer end_decoder(graph *g, decoder *d, const char *norm_name);

/* The variables of the decoder's forward pass. */
typedef struct {
    tensor *embeddings, *positions;
    tensor *masks[LAYER_KINDS];
    rotation tables[ROTATED_KINDS];
} decoder_locals;

decoder_locals prepare_layers(graph *g, const decoder *d, tensor *embeddings, tensor *padding);

/* A call with the layer's shared arguments, for the family to complete. */
layer_call layer_arguments(const decoder *d, const decoder_locals *locals, int64_t layer);

/* The last norm, after which the variables go. */
tensor *finish_layers(graph *g, const decoder *d, const decoder_locals *locals, tensor *x);
