/* What vision encoders share. They never run, so they only declare their weights. */
#pragma once

#include "networks/family.h"

/* The square of the key's value. */
int64_t squared_size(config_reader *c, const char *key, int64_t fallback);

/* The numbers in a patch that is `depth` deep. */
int64_t patch_size(config_reader *c, int64_t depth, int64_t usual_side);

/* The usual keys, with those defaults. */
void read_vision_sizes(config_reader *c, int64_t hidden, int64_t layers);

/* A module that nothing quantizes or adapts, such as a norm. */
void declare_weights(graph *g, int32_t parent, const char *name, shape size, bool bias);

/* A convolution over patches. Its shape is not that of a matrix, which some optimizers mind. */
void declare_patches(graph *g, int32_t parent, const char *name, const encoder_sizes *t, bool bias);

void declare_attention(graph *g, int32_t module, int64_t width, const char *output_name, bool bias);
void declare_gated_mlp(graph *g, int32_t module, const encoder_sizes *t, bool bias);
void declare_mlp(graph *g, int32_t parent, const encoder_sizes *t, const char *first,
                 const char *second);

typedef void encoder_layer_fn(graph *g, int32_t layer, const encoder_sizes *t);
void declare_layers(graph *g, int32_t list, const model *m, const encoder_sizes *t,
                    encoder_layer_fn *declare_one);
