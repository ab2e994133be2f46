#include "families/decoder.h"

#include "torch/ops.h"

decoder *begin_decoder(graph *g, const model *m, const char *embedding_name)
{
    decoder *d = graph_alloc(g, &g->lasting, sizeof *d);
    d->model = m;
    d->module = add_module(g, NO_MODULE, "model");
    if (m->wrapper)
        d->module = add_module(g, d->module, "language_model");
    d->embedding = new_embedding(g, d->module, embedding_name, m->vocab, m->hidden,
                                 m->family->scaled_embedding);
    d->list = add_module(g, d->module, "layers");
    return d;
}

linear_layer end_decoder(graph *g, decoder *d, const char *norm_name)
{
    const model *m = d->model;
    d->norm = new_rms_norm(g, d->module, norm_name, m->hidden, m->family->norm);
    int32_t rotary = add_module(g, d->module, "rotary_emb");
    for (layer_kind kind = LAYER_FULL; kind <= LAYER_SLIDING && m->rope != ROPE_NONE; kind++) {
        bool own_width = kind == LAYER_FULL && m->gemma4.full_head_dim;
        if (m->family->rope_per_layer_type ? model_has_layers(m, kind) : kind == LAYER_FULL)
            d->rotary[kind] =
                new_rotary(g, rotary, own_width ? m->gemma4.full_head_dim : m->rotary_dim);
    }
    if (m->wrapper)
        declare_towers(g, g->trace->modules[d->module].parent, m);
    return new_head(g, m, &d->embedding);
}

decoder_locals prepare_layers(graph *g, const decoder *d, tensor *embeddings, tensor *padding)
{
    const model *m = d->model;
    const family *f = m->family;
    decoder_locals v = {.embeddings = embeddings, .masks[LAYER_RECURRENT] = padding};
    v.positions = position_ids(g, dim(embeddings, 1));

    /* Families with layer types build a mask for each type, used or not. */
    bool one_type = f->window_rule == WINDOW_EVERY_LAYER || f->window_rule == WINDOW_IF_ASKED;
    if (model_has_layers(m, LAYER_FULL) || !one_type)
        v.masks[LAYER_FULL] = causal_mask(g, embeddings, padding, 0);
    if (model_has_layers(m, LAYER_SLIDING) || f->window_rule == WINDOW_PATTERN)
        v.masks[LAYER_SLIDING] = causal_mask(g, embeddings, padding, m->window);
    for (int i = 0; i < ROTATED_KINDS; i++)
        if (d->rotary[i].frequencies)
            v.tables[i] = rotary_tables(g, m, &d->rotary[i], v.positions,
                                        f->rope_in_fp32 ? F32 : embeddings->type);
    return v;
}

layer_call call_of_layer(const decoder *d, const decoder_locals *locals, const stacked_layer *layer)
{
    layer_kind kind = d->model->kinds[layer->index];
    rotation by = locals->tables[d->model->family->rope_per_layer_type ? kind : LAYER_FULL];
    return (layer_call){.forward = d->layer_forward,
                        .shared = {locals->masks[kind], by.cos, by.sin, locals->positions}};
}

tensor *finish_layers(graph *g, const decoder *d, const decoder_locals *locals, tensor *x)
{
    x = normalize(g, &d->norm, x);
    keep(g, locals->embeddings);
    keep(g, locals->positions);
    for (int i = 0; i < ROTATED_KINDS; i++) {
        keep(g, locals->masks[i]);
        keep(g, locals->tables[i].cos);
        keep(g, locals->tables[i].sin);
    }
    return x;
}

tensor *decoder_forward(graph *g, const void *self, const micro_batch *batch)
{
    const decoder *d = self;
    scope s = enter(g, d->module, NULL);
    tensor *x = embed_tokens(g, &d->embedding, batch->inputs);
    if (d->model->family->multipliers)
        x = mul_scalar(g, x);
    decoder_locals locals = prepare_layers(g, d, x, batch->padding);
    for (const stacked_layer *l = d->stack.layers; l < d->stack.end; l++)
        x = run_layer(g, l, call_of_layer(d, &locals, l), x);
    return leave(g, s, finish_layers(g, d, &locals, x));
}
