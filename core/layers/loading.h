/* from_pretrained and get_peft_model: the order in which weights reach the device. Each function is
 * for the parameters from `first` on. */
#pragma once

#include "torch/parameters.h"

enum {
    TRAINED_WEIGHTS = 1,
    FROZEN_WEIGHTS = 2,
    ALL_WEIGHTS = TRAINED_WEIGHTS | FROZEN_WEIGHTS,
    NORM_WEIGHTS = 4,
    EMBEDDING_WEIGHTS = 8, /* the head's too */
    ROUTER_WEIGHTS = 16,
    OTHER_WEIGHTS = 32, /* than those three kinds */
};

bool is_quantized_model(const graph *g, const parameter *first);

/* Brings all but the adapters to the device. */
void place_weights(graph *g, parameter *first);

/* Of those that are neither quantized nor adapters. Before they are placed, it takes no memory. */
void cast_weights(graph *g, parameter *first, unsigned classes, dtype type);

/* The last step, which also counts them all into the program's inventory. */
void add_adapters(graph *g, parameter *first);
