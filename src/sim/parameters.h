/* A model's parameters: declared by its modules, then loaded onto the device. */
#pragma once

#include "sim/graph.h"

typedef enum {
    PARAMETER_PLAIN,
    PARAMETER_QUANTIZED, /* its tensor has the weight's shape, over packed storage */
    PARAMETER_4BIT_BIAS, /* which bitsandbytes keeps in the type that it computes in */
    PARAMETER_ADAPTER,
    PARAMETER_BUFFER, /* fp32 and constant, and not counted as a parameter */
} parameter_kind;

struct parameter {
    tensor value;
    parameter *next;
    parameter *original; /* if this is the copy of a module that is trained beside adapters */
    const char *name;
    int32_t module;
    parameter_kind kind;
};

/* The tensor has no storage until `load_parameters`. */
tensor *declare(graph *g, int32_t module, const char *name, shape size, parameter_kind kind);

/* Another module's use of a declared weight. Training either module whole unties them. */
tensor *tied_to(graph *g, int32_t module, tensor *weight);

/* Allocates them as transformers and PEFT do, and counts them into the trace's inventory. */
void load_parameters(graph *g);
