#include "networks/standard_decoder.h"

#include "networks/decoder.h"
#include "torch/ops.h"

typedef struct {
    const model *model;
    int32_t module;
    block mixer, mlp;
    norm_layer before_attention, after_attention, before_mlp, after_mlp; /* some have no weight */
} decoder_layer;

static block new_mixer(graph *g, int32_t layer, const model *m, layer_kind kind)
{
    if (kind == LAYER_RECURRENT)
        return m->style->new_recurrent(g, layer, m);
    if (m->style->new_attention)
        return m->style->new_attention(g, layer, m);
    return new_self_attention(g, layer, "self_attn", m, kind == LAYER_SLIDING ? m->window : 0);
}

static const void *new_layer(graph *g, int32_t module, const void *context, int64_t index)
{
    const model *m = context;
    rms_norm_fn *style = m->style->norm;
    norm_placement placement = m->style->norm_placement;
    decoder_layer *l = graph_alloc(g, &g->lasting, sizeof *l);
    *l = (decoder_layer){.model = m, .module = module};
    l->mixer = new_mixer(g, module, m, m->kinds[index]);
    l->mlp = m->routed[index] ? new_mixture(g, module, "mlp", m)
                              : new_mlp(g, add_module(g, module, "mlp"), m, m->inner);
    if (placement != NORM_AFTER)
        l->before_attention = new_rms_norm(g, module, "input_layernorm", m->hidden, style);
    *(placement == NORM_BEFORE ? &l->before_mlp : &l->after_attention) =
        new_rms_norm(g, module, "post_attention_layernorm", m->hidden, style);
    if (placement == NORM_AROUND)
        l->before_mlp = new_rms_norm(g, module, "pre_feedforward_layernorm", m->hidden, style);
    if (placement != NORM_BEFORE)
        l->after_mlp = new_rms_norm(g, module, "post_feedforward_layernorm", m->hidden, style);
    return l;
}

static tensor *normalize_if_present(graph *g, const norm_layer *norm, tensor *x)
{
    return norm->weight ? normalize(g, norm, x) : x;
}

static tensor *add_branch(graph *g, const model *m, tensor *residual, tensor *branch)
{
    tensor *update =
        m->style->multipliers ? mul_scalar(g, branch) : dropout(g, branch, m->residual_dropout);
    tensor *sum = add(g, residual, update);
    keep(g, branch);
    return sum;
}

static tensor *layer_forward(graph *g, const layer_call *call, tensor *x)
{
    const decoder_layer *l = call->layer;
    scope s = enter(g, l->module, x);
    attended a = run_block(g, l->mixer, call, normalize_if_present(g, &l->before_attention, x));
    x = add_branch(g, l->model, x, normalize_if_present(g, &l->after_attention, a.output));
    tensor *y = run_block(g, l->mlp, call, normalize_if_present(g, &l->before_mlp, x)).output;
    y = add_branch(g, l->model, x, normalize_if_present(g, &l->after_mlp, y));
    keep(g, a.weights); /* in `_` */
    return leave(g, s, y);
}

language_model new_standard_decoder(graph *g, const model *m)
{
    decoder *d = begin_decoder(g, m, "embed_tokens");
    d->layer_forward = layer_forward;
    d->stack = new_stack(g, d->list, m, m->layers,
                         (layer_class){.build = new_layer, .variant = decoder_variant});
    return (language_model){d, decoder_forward, end_decoder(g, d, "norm")};
}
