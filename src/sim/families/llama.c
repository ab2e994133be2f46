/* Llama, and the families that differ from it by a row of model/family.c. */
#include "sim/attention.h"
#include "sim/checkpoint.h"
#include "sim/families/families.h"
#include "sim/fused.h"
#include "sim/ops.h"
#include "sim/rotary.h"

typedef struct {
    int32_t module;
    linear_layer q, k, v, qkv, o;
    norm_layer q_norm, k_norm;
} attention_block;

typedef struct {
    int32_t module;
    linear_layer gate, up, gate_up, down;
} mlp_block;

typedef struct {
    const model *model;
    int32_t module;
    int64_t window;
    attention_block attention;
    mlp_block mlp;
    norm_layer before_attention, after_attention, before_mlp, after_mlp; /* some have no weight */
} decoder_layer;

enum { FULL, SLIDING, LAYER_TYPES };

typedef struct {
    const model *model;
    int32_t module;
    embedding_layer embedding;
    decoder_layer *layers;
    norm_layer norm;
    rotary_layer rotary[LAYER_TYPES];
    bool has[LAYER_TYPES];
} decoder;

enum { MASK, COS, SIN, POSITIONS }; /* a layer's shared arguments */

static attention_block new_attention(graph *g, int32_t parent, const model *m)
{
    const family *f = m->family;
    int64_t q_width = m->heads * m->head_dim;
    int64_t kv_width = m->kv_heads * m->head_dim;
    attention_block a = {.module = add_module(g, parent, "self_attn")};
    if (!f->fused_projections) {
        a.q = new_linear(g, a.module, "q_proj", m->hidden, q_width, m->qkv_bias);
        a.k = new_linear(g, a.module, "k_proj", m->hidden, kv_width, m->qkv_bias);
        a.v = new_linear(g, a.module, "v_proj", m->hidden, kv_width, m->qkv_bias);
    }
    a.o = new_linear(g, a.module, "o_proj", q_width, m->hidden, m->output_bias);
    if (f->fused_projections)
        a.qkv = new_linear(g, a.module, "qkv_proj", m->hidden, q_width + 2 * kv_width, false);
    if (f->qk_norm != QK_NORM_NONE) {
        bool whole = f->qk_norm == QK_NORM_WHOLE;
        a.q_norm = new_rms_norm(g, a.module, "q_norm", whole ? q_width : m->head_dim, f->norm);
        a.k_norm = new_rms_norm(g, a.module, "k_norm", whole ? kv_width : m->head_dim, f->norm);
    }
    return a;
}

static tensor *project_heads(graph *g, const model *m, const linear_layer *projection,
                             const norm_layer *norm, tensor *x)
{
    tensor *y = linear(g, projection, x);
    y = reshape(g, y, BATCHED(dim(y, 0), dim(y, 1), dim(y, 2) / m->head_dim, m->head_dim));
    if (norm && m->family->qk_norm == QK_NORM_HEADS)
        y = normalize(g, norm, y);
    return transpose(g, y, 1, 2);
}

static void project_inputs(graph *g, const attention_block *a, tensor *x, attention_inputs *in)
{
    const model *m = in->model;
    if (m->family->fused_projections) {
        tensor *qkv = linear(g, &a->qkv, x);
        in->query = slice(g, qkv, -1, m->heads * m->head_dim);
        in->key = slice(g, qkv, -1, m->kv_heads * m->head_dim);
        in->value = slice(g, qkv, -1, m->kv_heads * m->head_dim);
    } else if (m->family->qk_norm == QK_NORM_WHOLE) {
        in->query = normalize(g, &a->q_norm, linear(g, &a->q, x));
        in->key = normalize(g, &a->k_norm, linear(g, &a->k, x));
        in->value = linear(g, &a->v, x);
    } else {
        in->query = project_heads(g, m, &a->q, &a->q_norm, x);
        in->key = project_heads(g, m, &a->k, &a->k_norm, x);
        in->value = project_heads(g, m, &a->v, NULL, x);
    }
    if (in->query->l.size.rank == 3) {
        in->query = split_heads(g, in->query, m->head_dim);
        in->key = split_heads(g, in->key, m->head_dim);
        in->value = split_heads(g, in->value, m->head_dim);
    }
    if (m->family->qk_norm == QK_NORM_HEADS_LATER) {
        in->query = normalize(g, &a->q_norm, in->query);
        in->key = normalize(g, &a->k_norm, in->key);
    }
}

static attended attention(graph *g, const layer_call *call, tensor *x)
{
    const decoder_layer *layer = call->layer;
    const attention_block *a = &layer->attention;
    const model *m = layer->model;
    scope s = enter(g, a->module, x);
    attention_inputs in = {.model = m, .mask = call->shared[MASK], .window = layer->window};
    project_inputs(g, a, x, &in);
    apply_rotation(g, m, (rotation){call->shared[COS], call->shared[SIN]}, &in.query, &in.key);
    attended result = attend(g, &in);
    result.output = linear(g, &a->o, join_heads(g, result.output));
    keep(g, in.query);
    keep(g, in.key);
    keep(g, in.value);
    leave(g, s, NULL);
    return result;
}

static mlp_block new_mlp(graph *g, int32_t parent, const model *m)
{
    mlp_block b = {.module = add_module(g, parent, "mlp")};
    if (m->family->fused_projections) {
        b.gate_up = new_linear(g, b.module, "gate_up_proj", m->hidden, 2 * m->inner, false);
    } else {
        b.gate = new_linear(g, b.module, "gate_proj", m->hidden, m->inner, m->mlp_bias);
        b.up = new_linear(g, b.module, "up_proj", m->hidden, m->inner, m->mlp_bias);
    }
    b.down = new_linear(g, b.module, "down_proj", m->inner, m->hidden, m->mlp_bias);
    return b;
}

static tensor *mlp(graph *g, const model *m, const mlp_block *b, tensor *x)
{
    scope s = enter(g, b->module, x);
    tensor *halves[2] = {0};
    tensor *mixed = NULL;
    if (m->family->fused_projections) {
        split(g, linear(g, &b->gate_up, x), 2, halves);
        mixed = fuses(g, FUSE_MLP) ? fused_gate(g, halves[0], halves[1])
                                   : mul(g, halves[1], activate(g, m->activation, halves[0]));
    } else {
        mixed = gated_product(g, m->activation, &b->gate, &b->up, x);
    }
    tensor *result = linear(g, &b->down, mixed);
    keep(g, halves[0]);
    return leave(g, s, result);
}

static decoder_layer new_layer(graph *g, int32_t module, const model *m, bool slides)
{
    norm_style style = m->family->norm;
    norm_placement placement = m->family->norm_placement;
    decoder_layer l = {.model = m, .module = module, .window = slides ? m->window : 0};
    l.attention = new_attention(g, module, m);
    l.mlp = new_mlp(g, module, m);
    if (placement != NORM_AFTER)
        l.before_attention = new_rms_norm(g, module, "input_layernorm", m->hidden, style);
    *(placement == NORM_BEFORE ? &l.before_mlp : &l.after_attention) =
        new_rms_norm(g, module, "post_attention_layernorm", m->hidden, style);
    if (placement == NORM_AROUND)
        l.before_mlp = new_rms_norm(g, module, "pre_feedforward_layernorm", m->hidden, style);
    if (placement != NORM_BEFORE)
        l.after_mlp = new_rms_norm(g, module, "post_feedforward_layernorm", m->hidden, style);
    return l;
}

static tensor *normalize_if_present(graph *g, const norm_layer *norm, tensor *x)
{
    return norm->weight ? normalize(g, norm, x) : x;
}

static tensor *add_branch(graph *g, const model *m, tensor *residual, tensor *branch)
{
    tensor *update =
        m->family->multipliers ? mul_scalar(g, branch) : dropout(g, branch, m->residual_dropout);
    tensor *sum = add(g, residual, update);
    keep(g, branch);
    return sum;
}

static tensor *layer_forward(graph *g, const layer_call *call, tensor *x)
{
    const decoder_layer *l = call->layer;
    scope s = enter(g, l->module, x);
    attended a = attention(g, call, normalize_if_present(g, &l->before_attention, x));
    x = add_branch(g, l->model, x, normalize_if_present(g, &l->after_attention, a.output));
    tensor *y = mlp(g, l->model, &l->mlp, normalize_if_present(g, &l->before_mlp, x));
    y = add_branch(g, l->model, x, normalize_if_present(g, &l->after_mlp, y));
    keep(g, a.weights); /* in `_` */
    return leave(g, s, y);
}

static tensor *decoder_forward(graph *g, const void *self, const micro_batch *batch)
{
    const decoder *d = self;
    const model *m = d->model;
    const family *f = m->family;
    scope s = enter(g, d->module, NULL);
    tensor *embeddings = embed_tokens(g, &d->embedding, batch->tokens);
    if (f->multipliers)
        embeddings = mul_scalar(g, embeddings);
    tensor *positions = position_ids(g, dim(embeddings, 1));

    /* Families with layer types build a mask for each type, used or not. */
    tensor *masks[LAYER_TYPES] = {0};
    if (d->has[FULL] || f->window_rule != WINDOW_EVERY_LAYER)
        masks[FULL] = causal_mask(g, embeddings, batch->padding, 0);
    if (d->has[SLIDING] || f->window_rule == WINDOW_PATTERN)
        masks[SLIDING] = causal_mask(g, embeddings, batch->padding, m->window);
    rotation tables[LAYER_TYPES] = {0};
    for (int i = 0; i < LAYER_TYPES; i++)
        if (d->rotary[i].frequencies)
            tables[i] = rotary_tables(g, &d->rotary[i], positions,
                                      f->rope_in_fp32 ? F32 : embeddings->type);

    tensor *x = embeddings;
    for (int64_t i = 0; i < m->layers; i++) {
        int type = m->slides[i] ? SLIDING : FULL;
        rotation by = tables[f->rope_per_layer_type ? type : FULL];
        layer_call call = {layer_forward, &d->layers[i], {masks[type], by.cos, by.sin, positions}};
        x = call_layer(g, &call, x);
    }
    x = normalize(g, &d->norm, x);

    keep(g, embeddings);
    keep(g, positions);
    for (int i = 0; i < LAYER_TYPES; i++) {
        keep(g, masks[i]);
        keep(g, tables[i].cos);
        keep(g, tables[i].sin);
    }
    return leave(g, s, x);
}

language_model new_llama(graph *g, const model *m)
{
    const family *f = m->family;
    decoder *d = graph_alloc(g, &g->lasting, sizeof *d);
    d->model = m;
    d->module = add_module(g, NO_MODULE, "model");
    d->embedding =
        new_embedding(g, d->module, "embed_tokens", m->vocab, m->hidden, f->scaled_embedding);
    d->layers = graph_alloc(g, &g->lasting, (size_t)m->layers * sizeof *d->layers);
    int32_t list = add_module(g, d->module, "layers");
    for (int64_t i = 0; i < m->layers; i++) {
        d->layers[i] = new_layer(g, add_list_item(g, list, i), m, m->slides[i]);
        d->has[m->slides[i] ? SLIDING : FULL] = true;
    }
    d->norm = new_rms_norm(g, d->module, "norm", m->hidden, f->norm);
    int32_t rotary = add_module(g, d->module, "rotary_emb");
    for (int i = 0; i < LAYER_TYPES; i++)
        if (f->rope_per_layer_type ? d->has[i] : i == FULL)
            d->rotary[i] = new_rotary(g, rotary, m);
    return (language_model){d, decoder_forward, new_head(g, m, &d->embedding)};
}
