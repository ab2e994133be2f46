/* Axolotl's autograd functions, which run linear layers with their adapters and save little. */
#pragma once

#include "layers/modules.h"

/* Whether the spec has that lora_kernel, and it can take these layers. */
bool has_lora_kernel(const graph *g, lora_kernel kernel, const linear_layer *const layers[],
                     int count);

/* Up to three layers on one input. */
void lora_projections(graph *g, const linear_layer *const layers[], int count, tensor *x,
                      tensor *results[]);

/* down(activation(gate(x)) * up(x)), of the layers in that order: gate, up, down. */
tensor *lora_mlp(graph *g, const linear_layer *const layers[3], tensor *x);
