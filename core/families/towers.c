/* The parameters of vision and audio towers. They are loaded, quantized and adapted like any
 * others, and never run. */
#include "families/families.h"
#include "torch/parameters.h"

static void weights(graph *g, int32_t parent, const char *name, shape size, bool bias)
{
    int32_t module = add_module(g, parent, name);
    declare(g, module, "weight", size, PARAMETER_PLAIN);
    if (bias)
        declare(g, module, "bias", FIXED(size.dim[0]), PARAMETER_PLAIN);
}

/* A convolution over patches. Its shape is not that of a matrix, which some optimizers mind. */
static void patch_convolution(graph *g, int32_t parent, const char *name, const tower_sizes *t,
                              bool bias)
{
    weights(g, parent, name, FIXED(t->hidden, t->patch, 1, 1), bias);
}

static void attention(graph *g, int32_t module, int64_t width, const char *output_name, bool bias)
{
    const char *const names[] = {"k_proj", "v_proj", "q_proj", output_name};
    for (size_t i = 0; i < COUNT(names); i++)
        new_linear(g, module, names[i], width, width, bias);
}

static void gated_mlp(graph *g, int32_t module, const tower_sizes *t, bool bias)
{
    new_linear(g, module, "gate_proj", t->hidden, t->inner, bias);
    new_linear(g, module, "up_proj", t->hidden, t->inner, bias);
    new_linear(g, module, "down_proj", t->inner, t->hidden, bias);
}

static void plain_mlp(graph *g, int32_t parent, const tower_sizes *t, bool qwen3)
{
    int32_t module = add_module(g, parent, "mlp");
    new_linear(g, module, qwen3 ? "linear_fc1" : "fc1", t->hidden, t->inner, true);
    new_linear(g, module, qwen3 ? "linear_fc2" : "fc2", t->inner, t->hidden, true);
}

/* nn.MultiheadAttention, whose projections nothing quantizes. */
static void pooling_head(graph *g, int32_t head, const tower_sizes *t)
{
    declare(g, head, "probe", FIXED(1, 1, t->hidden), PARAMETER_PLAIN);
    int32_t module = add_module(g, head, "attention");
    weights(g, module, "in_proj", FIXED(3 * t->hidden, t->hidden), true);
    parameter *out =
        parameter_of(new_linear(g, module, "out_proj", t->hidden, t->hidden, true).weight);
    out->use = USE_OTHER;
    leave_unquantized(g, out);
    new_layer_norm(g, head, "layernorm", t->hidden);
    plain_mlp(g, head, t, false);
}

static void siglip(graph *g, int32_t parent, const model *m)
{
    const tower_sizes *t = &m->vision;
    int32_t tower = add_module(g, parent, "vision_tower");
    int32_t embeddings = add_module(g, tower, "embeddings");
    patch_convolution(g, embeddings, "patch_embedding", t, true);
    new_embedding(g, embeddings, "position_embedding", t->positions, t->hidden, false);
    int32_t list = add_module(g, add_module(g, tower, "encoder"), "layers");
    for (int64_t i = 0; i < t->layers; i++) {
        int32_t layer = add_list_item(g, list, i);
        new_layer_norm(g, layer, "layer_norm1", t->hidden);
        attention(g, add_module(g, layer, "self_attn"), t->hidden, "out_proj", true);
        new_layer_norm(g, layer, "layer_norm2", t->hidden);
        plain_mlp(g, layer, t, false);
    }
    new_layer_norm(g, tower, "post_layernorm", t->hidden);
    if (t->pooling_head)
        pooling_head(g, add_module(g, tower, "head"), t);
    int32_t projector = add_module(g, parent, "multi_modal_projector");
    declare(g, projector, "mm_input_projection_weight", FIXED(t->hidden, m->hidden),
            PARAMETER_PLAIN);
    weights(g, projector, "mm_soft_emb_norm", FIXED(t->hidden), false);
}

static void pixtral(graph *g, int32_t parent, const model *m)
{
    const tower_sizes *t = &m->vision;
    int32_t tower = add_module(g, parent, "vision_tower");
    patch_convolution(g, tower, "patch_conv", t, false);
    weights(g, tower, "ln_pre", FIXED(t->hidden), false);
    int32_t list = add_module(g, add_module(g, tower, "transformer"), "layers");
    for (int64_t i = 0; i < t->layers; i++) {
        int32_t layer = add_list_item(g, list, i);
        weights(g, layer, "attention_norm", FIXED(t->hidden), false);
        gated_mlp(g, add_module(g, layer, "feed_forward"), t, false);
        attention(g, add_module(g, layer, "attention"), t->hidden, "o_proj", false);
        weights(g, layer, "ffn_norm", FIXED(t->hidden), false);
    }
    int32_t projector = add_module(g, parent, "multi_modal_projector");
    weights(g, projector, "norm", FIXED(t->hidden), false);
    new_linear(g, add_module(g, projector, "patch_merger"), "merging_layer", t->hidden * t->merged,
               t->hidden, false);
    new_linear(g, projector, "linear_1", t->hidden * t->taps, m->hidden, t->bias);
    new_linear(g, projector, "linear_2", m->hidden, m->hidden, t->bias);
}

static void qwen3_merger(graph *g, int32_t module, const tower_sizes *t, int64_t normed)
{
    int64_t width = t->hidden * t->merged;
    new_layer_norm(g, module, "norm", normed);
    new_linear(g, module, "linear_fc1", width, width, true);
    new_linear(g, module, "linear_fc2", width, t->out, true);
}

static void qwen(graph *g, int32_t parent, const model *m)
{
    const tower_sizes *t = &m->vision;
    bool gated = m->wrapper->tower == TOWER_QWEN2_5; /* and with RMS norms */
    bool third = t->positions > 0;
    int32_t tower = add_module(g, parent, "visual");
    patch_convolution(g, add_module(g, tower, "patch_embed"), "proj", t, third);
    if (third)
        new_embedding(g, tower, "pos_embed", t->positions, t->hidden, false);
    int32_t list = add_module(g, tower, "blocks");
    for (int64_t i = 0; i < t->layers; i++) {
        int32_t layer = add_list_item(g, list, i);
        weights(g, layer, "norm1", FIXED(t->hidden), !gated);
        weights(g, layer, "norm2", FIXED(t->hidden), !gated);
        int32_t module = add_module(g, layer, "attn");
        new_linear(g, module, "qkv", t->hidden, 3 * t->hidden, true);
        new_linear(g, module, "proj", t->hidden, t->hidden, true);
        if (gated)
            gated_mlp(g, add_module(g, layer, "mlp"), t, true);
        else
            plain_mlp(g, layer, t, third);
    }
    int32_t merger = add_module(g, tower, "merger");
    int64_t width = t->hidden * t->merged;
    if (third) {
        qwen3_merger(g, merger, t, t->hidden);
    } else {
        weights(g, merger, "ln_q", FIXED(t->hidden), !gated);
        int32_t mlp = add_module(g, merger, "mlp");
        new_linear(g, mlp, "0", width, width, true);
        new_linear(g, mlp, "2", width, t->out, true);
    }
    list = add_module(g, tower, "deepstack_merger_list");
    for (int64_t i = 0; i < t->taps; i++)
        qwen3_merger(g, add_list_item(g, list, i), t, width);
}

/* Gemma 4 wraps each linear layer of its towers in one that clips. */
static void clipped(graph *g, int32_t parent, const char *name, int64_t in, int64_t out)
{
    new_linear(g, add_module(g, parent, name), "linear", in, out, false);
}

/* `names` ends in NULL. */
static void norms(graph *g, int32_t parent, int64_t width, const char *const *names)
{
    for (; *names; names++)
        weights(g, parent, *names, FIXED(width), false);
}
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void gemma4_vision(graph *g, int32_t parent, const model *m)
{
    const tower_sizes *t = &m->vision;
    int32_t tower = add_module(g, parent, "vision_tower");
    int32_t embedder = add_module(g, tower, "patch_embedder");
    declare(g, embedder, "position_embedding_table", FIXED(2, t->positions, t->hidden),
            PARAMETER_PLAIN);
    new_linear(g, embedder, "input_proj", t->patch, t->hidden, false);
    int32_t list = add_module(g, add_module(g, tower, "encoder"), "layers");
    for (int64_t i = 0; i < t->layers; i++) {
        int32_t layer = add_list_item(g, list, i);
        int32_t module = add_module(g, layer, "self_attn");
        clipped(g, module, "q_proj", t->hidden, t->heads * t->head_dim);
        clipped(g, module, "k_proj", t->hidden, t->kv_heads * t->head_dim);
        clipped(g, module, "v_proj", t->hidden, t->kv_heads * t->head_dim);
        clipped(g, module, "o_proj", t->heads * t->head_dim, t->hidden);
        norms(g, module, t->head_dim, NAMES("q_norm", "k_norm"));
        module = add_module(g, layer, "mlp");
        clipped(g, module, "gate_proj", t->hidden, t->inner);
        clipped(g, module, "up_proj", t->hidden, t->inner);
        clipped(g, module, "down_proj", t->inner, t->hidden);
        norms(g, layer, t->hidden,
              NAMES("input_layernorm", "post_attention_layernorm", "pre_feedforward_layernorm",
                    "post_feedforward_layernorm"));
    }
    new_linear(g, add_module(g, parent, "embed_vision"), "embedding_projection", t->hidden,
               m->hidden, false);
}

static void conformer_layer(graph *g, int32_t layer, const tower_sizes *t)
{
    int64_t width = t->hidden;
    for (int i = 0; i < 2; i++) {
        int32_t module = add_module(g, layer, i ? "feed_forward2" : "feed_forward1");
        clipped(g, module, "ffw_layer_1", width, 4 * width);
        clipped(g, module, "ffw_layer_2", 4 * width, width);
        norms(g, module, width, NAMES("pre_layer_norm", "post_layer_norm"));
    }
    int32_t module = add_module(g, layer, "self_attn");
    declare(g, module, "per_dim_scale", FIXED(width / t->heads), PARAMETER_PLAIN);
    for (const char *const *name = NAMES("q_proj", "k_proj", "v_proj", "post"); *name; name++)
        clipped(g, module, *name, width, width);
    new_linear(g, module, "relative_k_proj", width, width, false);
    module = add_module(g, layer, "lconv1d");
    clipped(g, module, "linear_start", width, 2 * width);
    clipped(g, module, "linear_end", width, width);
    weights(g, module, "depthwise_conv1d", FIXED(width, 1, t->kernel), false);
    norms(g, module, width, NAMES("pre_layer_norm", "conv_norm"));
    norms(g, layer, width, NAMES("norm_pre_attn", "norm_post_attn", "norm_out"));
}

static void gemma4_audio(graph *g, int32_t parent, const model *m)
{
    const tower_sizes *t = &m->audio;
    int32_t tower = add_module(g, parent, "audio_tower");
    int32_t subsampler = add_module(g, tower, "subsample_conv_projection");
    for (int i = 0; i < 2; i++) {
        int32_t module = add_module(g, subsampler, i ? "layer1" : "layer0");
        weights(g, module, "conv", FIXED(t->channels[i], i ? t->channels[0] : 1, 3, 3), false);
        norms(g, module, t->channels[i], NAMES("norm"));
    }
    new_linear(g, subsampler, "input_proj_linear", t->channels[0] / 4 * t->channels[1], t->hidden,
               false);
    int32_t list = add_module(g, tower, "layers");
    for (int64_t i = 0; i < t->layers; i++)
        conformer_layer(g, add_list_item(g, list, i), t);
    new_linear(g, tower, "output_proj", t->hidden, t->out, true);
    new_linear(g, add_module(g, parent, "embed_audio"), "embedding_projection", t->out, m->hidden,
               false);
}

void declare_towers(graph *g, int32_t parent, const model *m)
{
    static void (*const vision[])(graph *, int32_t, const model *) = {
        [TOWER_SIGLIP] = siglip,       [TOWER_PIXTRAL] = pixtral, [TOWER_QWEN2] = qwen,
        [TOWER_QWEN2_5] = qwen,        [TOWER_QWEN3] = qwen,      [TOWER_QWEN3_5] = qwen,
        [TOWER_GEMMA4] = gemma4_vision};
    parameter **first = g->parameters_end;
    int32_t first_module = g->trace->module_count;
    if (m->vision.layers)
        vision[m->wrapper->tower](g, parent, m);
    if (m->audio.layers)
        gemma4_audio(g, parent, m);
    for (int32_t i = first_module; i < g->trace->module_count; i++)
        g->trace->modules[i].never_runs = true;
    /* A 4-bit layer recasts its bias only when it first runs. */
    for (parameter *p = *first; p; p = p->next) {
        if (p->kind == PARAMETER_4BIT_BIAS) {
            p->kind = PARAMETER_PLAIN;
            p->value.type = g->spec->weight_type;
        }
    }
}
