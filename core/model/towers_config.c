/* The keys of a multimodal model's towers, with the defaults of their config classes. */
#include "model/config.h"

static int64_t squared(config_reader *c, const char *key, int64_t fallback)
{
    int64_t side = whole_key(&c->keys, key, 1, fallback);
    return bounded_product(c, key, side, side);
}

static int64_t patch_of(config_reader *c, int64_t depth, int64_t usual_side)
{
    return bounded_product(c, "patch_size", depth, squared(c, "patch_size", usual_side));
}

static void read_encoder_sizes(config_reader *c, tower_sizes *t, int64_t hidden, int64_t layers)
{
    t->hidden = dimension(c, "hidden_size", hidden);
    t->inner = dimension(c, "intermediate_size", 4 * hidden);
    t->layers = layer_count(c, "num_hidden_layers", layers);
    t->patch = patch_of(c, whole_key(&c->keys, "num_channels", 1, 3), 16);
}

static void read_siglip(config_reader *c, tower_sizes *t)
{
    key_reader *r = &c->keys;
    read_encoder_sizes(c, t, 768, 12);
    int64_t side = whole_key(r, "image_size", 1, 224) / whole_key(r, "patch_size", 1, 16);
    if (!side)
        bad_key(r, "patch_size", "at most image_size");
    t->positions = bounded_product(c, "image_size", side, side);
    t->pooling_head = flag_key(r, "vision_use_head", true);
}

static void read_qwen(config_reader *c, tower_sizes *t, tower_style style)
{
    static const char taps[] = "deepstack_visual_indexes";
    key_reader *r = &c->keys;
    bool third = style == TOWER_QWEN3 || style == TOWER_QWEN3_5;
    t->layers = layer_count(c, "depth", third ? 27 : 32);
    int64_t depth = whole_key(r, "in_channels", 1, 3) * whole_key(r, "temporal_patch_size", 1, 2);
    t->patch = patch_of(c, depth, third ? 16 : 14);
    if (style == TOWER_QWEN2) {
        t->hidden = dimension(c, "embed_dim", 1280);
        t->inner = bounded_product(c, "mlp_ratio", t->hidden, whole_key(r, "mlp_ratio", 1, 4));
        t->out = dimension(c, "hidden_size", 3584);
    } else {
        t->hidden = dimension(c, "hidden_size", third ? 1152 : 3584);
        t->inner = dimension(c, "intermediate_size", third ? 4304 : 3420);
        t->out = dimension(c, "out_hidden_size", 3584);
    }
    t->merged = squared(c, "spatial_merge_size", 2);
    if (third)
        t->positions = whole_key(r, "num_position_embeddings", 1, 2304);
    if (style == TOWER_QWEN3)
        t->taps = has_key(r, taps) ? (int64_t)list_key(r, taps, 0, MAX_LAYERS) : 3;
}

static void read_gemma4_vision(config_reader *c, tower_sizes *t)
{
    key_reader *r = &c->keys;
    read_encoder_sizes(c, t, 768, 16);
    t->heads = whole_key(r, "num_attention_heads", 1, 12);
    t->kv_heads = whole_key(r, "num_key_value_heads", 1, 12);
    t->head_dim = whole_key(r, "head_dim", 1, 64);
    t->positions = whole_key(r, "position_embedding_size", 1, 10240);
}

static void read_gemma4_audio(config_reader *c, tower_sizes *t)
{
    static const char key[] = "subsampling_conv_channels";
    static const int64_t usual[] = {128, 32};
    key_reader *r = &c->keys;
    t->hidden = dimension(c, "hidden_size", 1024);
    t->layers = layer_count(c, "num_hidden_layers", 12);
    t->heads = whole_key(r, "num_attention_heads", 1, 8);
    check_divides(c, "num_attention_heads", t->heads, "audio_config.hidden_size", t->hidden);
    t->out = whole_key(r, "output_proj_dims", 1, 1536);
    t->kernel = whole_key(r, "conv_kernel_size", 1, 5);
    bool given = has_key(r, key) && list_key(r, key, 2, 2);
    for (size_t i = 0; i < 2; i++) {
        t->channels[i] = given ? json_integer(json_item(key_value(r, key), i)) : usual[i];
        if (t->channels[i] < 4 || t->channels[i] > MAX_DIMENSION)
            bad_key(r, key, "two widths of 4 or more");
    }
}

/* The projector's keys are beside vision_config, not in it. */
static void read_mistral_projector(config_reader *c, tower_sizes *t)
{
    static const char key[] = "vision_feature_layer";
    key_reader *r = &c->keys;
    bool several = json_is(key_value(r, key), JSON_LIST);
    t->taps = several ? (int64_t)list_key(r, key, 1, MAX_LAYERS) : 1;
    t->merged = squared(c, "spatial_merge_size", 2);
    t->bias = flag_key(r, "multimodal_projector_bias", false);
}

static void read_vision(config_reader *c, tower_sizes *t)
{
    tower_style style = c->m->wrapper->tower;
    if (style == TOWER_SIGLIP) {
        read_siglip(c, t);
    } else if (style == TOWER_GEMMA4) {
        read_gemma4_vision(c, t);
    } else if (style == TOWER_PIXTRAL) {
        if (strcmp(string_key(&c->keys, "model_type", "pixtral"), "pixtral") != 0)
            bad_key(&c->keys, "model_type", "pixtral in vision_config, as no other is modelled");
        read_encoder_sizes(c, t, 1024, 24);
    } else {
        read_qwen(c, t, style);
    }
}

static void read_section(config_reader *c, const char *key, const char *section,
                         void (*read)(config_reader *c, tower_sizes *t), tower_sizes *t)
{
    key_reader top = c->keys;
    c->keys = object_reader(&top, key);
    c->section = section;
    if (c->keys.status == TRAINFIT_OK)
        read(c, t);
    top.status = c->keys.status;
    c->keys = top;
    c->section = "";
}

void read_towers(config_reader *c)
{
    model *m = c->m;
    bool optional = m->wrapper->tower == TOWER_GEMMA4;
    if (!optional || key_value(&c->keys, "vision_config"))
        read_section(c, "vision_config", "vision_config.", read_vision, &m->vision);
    if (optional && key_value(&c->keys, "audio_config"))
        read_section(c, "audio_config", "audio_config.", read_gemma4_audio, &m->audio);
    if (m->wrapper->tower == TOWER_PIXTRAL)
        read_mistral_projector(c, &m->vision);
}
