/* F.scaled_dot_product_attention: its choice of kernel, and those kernels. */
#pragma once

#include "torch/graph.h"

typedef struct {
    tensor *query, *key, *value; /* [B, H, T, D]; keys and values may have fewer heads */
    tensor *mask;                /* or NULL */
    tensor *bias;                /* [1, H, T, T], added to the scores; or NULL */
    tensor *sinks;               /* [H], a score that each head may give to no token; or NULL */
    int64_t window;              /* 0 for none */
    bool bidirectional;
    bool dropout;
} attention_inputs;

/* Both return [B, H, T, D]. */
tensor *scaled_dot_product(graph *g, const attention_inputs *in);
tensor *fused_attention(graph *g, op_kind kind, const attention_inputs *in);

/* repeat_kv: a copy of keys or values for each of `heads` query heads. */
tensor *repeat_heads(graph *g, tensor *x, int64_t heads);
