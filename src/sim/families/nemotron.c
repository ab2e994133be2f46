/* Nemotron-H: each layer is one block, which is Mamba, attention, experts or an MLP. */
#include "sim/families/decoder.h"
#include "sim/ops.h"

typedef struct {
    int32_t module;
    norm_layer norm;
    block mixer;
} hybrid_layer;

typedef struct {
    decoder stem;
    hybrid_layer *layers;
} nemotron;

static hybrid_layer new_layer(graph *g, int32_t module, const model *m, int64_t index)
{
    hybrid_layer l = {.module = module,
                      .norm = new_rms_norm(g, module, "norm", m->hidden, NORM_LLAMA)};
    if (m->kinds[index] == LAYER_RECURRENT)
        l.mixer = new_mamba(g, module, m);
    else if (m->kinds[index] == LAYER_FULL)
        l.mixer = new_self_attention(g, module, "mixer", m, 0);
    else if (m->routed[index])
        l.mixer = new_mixture(g, module, "mixer", m);
    else
        l.mixer = new_mlp(g, add_module(g, module, "mixer"), m, m->inner);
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

static tensor *nemotron_forward(graph *g, const void *self, const micro_batch *batch)
{
    const nemotron *net = self;
    const decoder *d = &net->stem;
    scope s = enter(g, d->module, NULL);
    tensor *x = embed_tokens(g, &d->embedding, batch->tokens);
    decoder_locals locals = prepare_layers(g, d, x, batch->padding);
    for (int64_t i = 0; i < d->model->layers; i++) {
        layer_call call = layer_arguments(d, &locals, i);
        call.forward = layer_forward;
        call.layer = &net->layers[i];
        x = call_layer(g, &call, x);
    }
    return leave(g, s, finish_layers(g, d, &locals, x));
}

language_model new_nemotron(graph *g, const model *m)
{
    nemotron *net = graph_alloc(g, &g->lasting, sizeof *net);
    net->stem = begin_decoder(g, m, "embeddings");
    net->layers = graph_alloc(g, &g->lasting, (size_t)m->layers * sizeof *net->layers);
    for (int64_t i = 0; i < m->layers; i++)
        net->layers[i] = new_layer(g, add_list_item(g, net->stem.list, i), m, i);
    linear_layer head = end_decoder(g, &net->stem, "norm_f");
    head.widens = true;
    return (language_model){net, nemotron_forward, head};
}
