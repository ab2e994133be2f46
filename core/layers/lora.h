/* PEFT's LoRA: which modules get an adapter, and what it adds to their forward pass. */
#pragma once

#include "layers/adapter.h"

typedef enum { ADAPT_LINEAR, ADAPT_HEAD, ADAPT_EMBEDDING } adaptable;

adapter declare_adapter(graph *g, int32_t module, adaptable kind, int64_t in, int64_t out);

/* Fails if one of the job's targets got no adapter. */
void check_lora_targets(graph *g);

/* Each adds the adapter's path to what the base layer made of `x`. */
tensor *adapt_linear(graph *g, const adapter *lora, tensor *x, tensor *base);
tensor *adapt_quantized(graph *g, const adapter *lora, tensor *x, tensor *base);
tensor *adapt_embedding(graph *g, const adapter *lora, tensor *indices, tensor *base,
                        tensor *scale);
