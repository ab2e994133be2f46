/* Nemotron-H: each layer is one block, which is Mamba, attention, experts or an MLP. */
#include "families/decoder.h"
#include "torch/ops.h"

typedef struct {
    int32_t module;
    norm_layer norm;
    block mixer;
} hybrid_layer;

static const void *new_layer(graph *g, int32_t module, const model *m, int64_t index)
{
    hybrid_layer *l = graph_alloc(g, &g->lasting, sizeof *l);
    *l = (hybrid_layer){.module = module,
                        .norm = new_rms_norm(g, module, "norm", m->hidden, NORM_LLAMA)};
    if (m->kinds[index] == LAYER_RECURRENT)
        l->mixer = new_mamba(g, module, m);
    else if (m->kinds[index] == LAYER_FULL)
        l->mixer = new_self_attention(g, module, "mixer", m, 0);
    else if (m->routed[index])
        l->mixer = new_mixture(g, module, "mixer", m);
    else
        l->mixer = new_mlp(g, add_module(g, module, "mixer"), m, m->inner);
    return l;
}

static tensor *layer_forward(graph *g, const layer_call *call, tensor *x)
{
    const hybrid_layer *l = call->layer;
    scope s = enter(g, l->module, x);
    attended mixed =
        run_block(g, l->mixer, call, normalize(g, &l->norm, cast(g, x, l->norm.weight->type)));
    tensor *y = add(g, x, mixed.output);
    keep(g, mixed.weights);
    return leave(g, s, y);
}

language_model new_nemotron(graph *g, const model *m)
{
    decoder *d = begin_decoder(g, m, "embeddings");
    d->layer_forward = layer_forward;
    d->stack = new_stack(g, d->list, m, m->layers, (layer_class){new_layer, decoder_variant});
    linear_layer head = end_decoder(g, d, "norm_f");
    head.widens = true;
    return (language_model){d, decoder_forward, head};
}
