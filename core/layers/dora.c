/* Facts from peft 0.18's tuners/lora/dora.py. */
#include "layers/dora.h"

#include "torch/autocast.h"
#include "torch/ops.h"

enum { LOCALS = 5 };

static tensor *base_weight(graph *g, const adapter *lora, bool quantized)
{
    tensor *weight = graph_alloc(g, g->passing, sizeof *weight);
    *weight = (tensor){.l = contiguous_layout(FIXED(dim(lora->b, -2), dim(lora->a, -1))),
                       .base = weight,
                       .storage = NO_STORAGE, /* it is the layer's, and stays */
                       .type = g->spec->weight_type,
                       .is_parameter = true};
    if (!quantized)
        return weight;
    launch(g, OP_DEQUANTIZE, weight->type);
    return makes(g, "dequantized weight", weight->l, weight->type);
}

/* Of weight + B @ A, which PEFT builds by passing an identity matrix through the adapter. */
static tensor *row_norms(graph *g, const adapter *lora, dtype type, bool quantized,
                         tensor *locals[LOCALS])
{
    int64_t in = dim(lora->a, -1);
    tensor *identity = locals[0] = kernel(g, "eye", FIXED(in, in), type, NULL, NULL);
    tensor *a = autocast_half(g, lora->a);
    tensor *b = autocast_half(g, lora->b);
    bool recording = g->grad_enabled;
    g->grad_enabled = false; /* its graph is dropped, with all that it saved, on return */
    identity = autocast_half(g, identity);
    tensor *narrow = rows_matmul(g, identity, a, dim(a, -2), a->type);
    tensor *matmul = locals[1] = rows_matmul(g, narrow, b, dim(b, -2), b->type);
    bool saves = recording && (!g->frame || g->recomputing);
    locals[2] = saves ? identity : NULL;
    locals[3] = saves ? narrow : NULL;
    tensor *weight = locals[4] = cast(g, base_weight(g, lora, quantized), type);
    tensor *sum = add(g, weight, mul_scalar(g, transpose(g, matmul, 0, 1)));
    g->grad_enabled = recording;
    return kernel(g, "norm", FIXED(dim(sum, 0)), sum->type, sum, NULL);
}

tensor *dora_update(graph *g, const adapter *lora, tensor *x, tensor *base, bool quantized)
{
    tensor *locals[LOCALS] = {0};
    bool drops = g->spec->lora.dropout && g->phase != PHASE_EVALUATION;
    x = dropout(g, x, drops);
    tensor *scale = mul(g, lora->magnitude, row_norms(g, lora, x->type, quantized, locals));
    tensor *update = linear_matmul(g, linear_matmul(g, x, lora->a, NULL), lora->b, NULL);
    if (drops) /* the base result has to be of the same dropped input */
        base = linear_matmul(g, x, locals[4], NULL);
    tensor *rescaled = mul(g, base, add_scalar(g, scale));
    tensor *result = add(g, rescaled, mul_scalar(g, mul(g, update, scale)));
    for (int i = 0; i < LOCALS; i++)
        keep(g, locals[i]);
    keep(g, x);
    keep(g, update);
    keep(g, base);
    return result;
}
