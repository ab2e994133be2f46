/* PEFT's DoRA: an adapter that also learns the length of each of the weight's rows. */
#pragma once

#include "layers/adapter.h"

/* What is added to `base`, the layer's own result. `x` is in the type that the adapter takes. */
tensor *dora_update(graph *g, const adapter *lora, tensor *x, tensor *base, bool quantized);
