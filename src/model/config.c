/* Reads a transformers config.json into a model. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/keys.h"
#include "base/strings.h"
#include "model/model.h"

typedef struct {
    key_reader keys;
    model *m;
    char defaulted[256]; /* the sizes that the config left to its family's defaults */
} config_reader;

/* GPT-2 has its own names for the common keys, and takes the common ones too. */
static const char *key_name(const config_reader *c, const char *common, const char *gpt2)
{
    return c->m->family->layout == LAYOUT_GPT2 && !has_key(&c->keys, common) ? gpt2 : common;
}

/* A config without its width or depth is broken: no default could be the user's model. */
static int64_t required_dimension(config_reader *c, const char *key)
{
    key_reader *r = &c->keys;
    if (!has_key(r, key) && r->status == TRAINFIT_OK)
        r->status = refuse(r->err, "%s: %s is missing; add it, or give the model's own config.json",
                           r->source, key);
    return whole_key(r, key, 1, 1);
}

static int64_t dimension(config_reader *c, const char *key, int64_t fallback)
{
    if (!has_key(&c->keys, key)) {
        char item[64];
        snprintf(item, sizeof item, "%s %lld", key, (long long)fallback);
        append_item(c->defaulted, sizeof c->defaulted, ", ", item);
    }
    return whole_key(&c->keys, key, 1, fallback);
}

static trainfit_status read_heads(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    const family *f = m->family;
    const char *heads_key = key_name(c, "num_attention_heads", "n_head");
    m->heads = dimension(c, heads_key, f->defaults.heads);
    if (f->layout == LAYOUT_LLAMA) {
        m->kv_heads = optional_dimension(r, "num_key_value_heads", f->defaults.kv_heads);
        m->head_dim = optional_dimension(r, "head_dim", f->defaults.head_dim);
    }
    TRY(r->status);
    if ((f->heads_divide_hidden || !m->head_dim) && m->hidden % m->heads != 0)
        return refuse(r->err, "%s: %s (%lld) does not divide %s (%lld); correct one of them",
                      r->source, heads_key, (long long)m->heads,
                      key_name(c, "hidden_size", "n_embd"), (long long)m->hidden);
    m->kv_heads = m->kv_heads ? m->kv_heads : m->heads;
    m->head_dim = m->head_dim ? m->head_dim : m->hidden / m->heads;
    if (m->heads % m->kv_heads != 0)
        return refuse(r->err,
                      "%s: num_key_value_heads (%lld%s) does not divide num_attention_heads "
                      "(%lld); correct one of them",
                      r->source, (long long)m->kv_heads,
                      has_key(r, "num_key_value_heads") ? "" : " by default", (long long)m->heads);
    if (m->heads * m->head_dim > MAX_DIMENSION)
        return refuse(r->err, "%s: %s times head_dim is over the limit of 2^30; correct them",
                      r->source, heads_key);
    return TRAINFIT_OK;
}

static trainfit_status read_sizes(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    const family_defaults *defaults = &m->family->defaults;
    const char *layers_key = key_name(c, "num_hidden_layers", "n_layer");
    m->hidden = required_dimension(c, key_name(c, "hidden_size", "n_embd"));
    m->layers = required_dimension(c, layers_key);
    if (m->layers > MAX_LAYERS)
        bad_key(r, layers_key, "at most 4,096, the limit on layers");
    m->vocab = dimension(c, "vocab_size", defaults->vocab);
    m->max_positions = whole_key(r, key_name(c, "max_position_embeddings", "n_positions"), 1,
                                 defaults->max_positions);
    if (m->family->layout == LAYOUT_GPT2) {
        m->inner = optional_dimension(r, "n_inner", 0);
        m->inner = m->inner ? m->inner : 4 * m->hidden;
    } else {
        m->inner = dimension(c, "intermediate_size", defaults->inner);
    }
    return read_heads(c);
}

static void read_activation(key_reader *r, const char *key, model *m)
{
    static const struct {
        const char *name;
        activation_kind kind;
    } known[] = {{"silu", ACT_SILU},         {"swish", ACT_SILU},
                 {"gelu", ACT_GELU},         {"gelu_pytorch_tanh", ACT_GELU},
                 {"gelu_new", ACT_GELU_NEW}, {"relu", ACT_RELU}};
    const char *name = string_key(r, key, m->family->defaults.activation);
    for (size_t i = 0; i < COUNT(known); i++) {
        if (strcmp(known[i].name, name) == 0) {
            m->activation = known[i].kind;
            return;
        }
    }
    bad_key(r, key, "one that is modelled: silu, gelu, gelu_pytorch_tanh, gelu_new or relu");
}

static void read_layer_types(key_reader *r, json_object *types, model *m)
{
    bool valid = json_object_is_type(types, json_type_array) &&
                 json_object_array_length(types) == (size_t)m->layers;
    for (int64_t i = 0; valid && i < m->layers; i++) {
        const char *type = json_object_get_string(json_object_array_get_idx(types, (size_t)i));
        m->slides[i] = type && strcmp(type, "sliding_attention") == 0;
        valid = m->slides[i] ? m->window > 0 : type && strcmp(type, "full_attention") == 0;
    }
    if (!valid)
        bad_key(r, "layer_types",
                "a list with full_attention, or sliding_attention and a sliding_window, for each "
                "of num_hidden_layers");
}

static void read_window(key_reader *r, model *m)
{
    const family *f = m->family;
    if (f->window_rule == WINDOW_NEVER)
        return;
    bool late = f->window_rule == WINDOW_LATE_LAYERS;
    if (!late || flag_key(r, "use_sliding_window", false))
        m->window = optional_dimension(r, "sliding_window", f->defaults.window);
    json_object *types = key_value(r, "layer_types");
    if (types && f->window_rule != WINDOW_EVERY_LAYER) {
        read_layer_types(r, types, m);
        return;
    }
    if (!m->window)
        return;
    int64_t first = late ? whole_key(r, "max_window_layers", 0, 28) : 0;
    int64_t period = f->window_period;
    if (f->rope_per_layer_type)
        period = whole_key(r, "sliding_window_pattern", 1, period);
    for (int64_t i = first; i < m->layers; i++)
        m->slides[i] = period == 0 || (i + 1) % period != 0;
}

static void read_rotation(key_reader *r, model *m)
{
    static const char key[] = "partial_rotary_factor";
    m->rotary_dim = m->head_dim;
    if (m->family->fused_projections) {
        key_reader nested = *r;
        nested.object = key_value(r, "rope_parameters");
        double share = real_key(has_key(&nested, key) ? &nested : r, key, 1, 1);
        r->status = r->status == TRAINFIT_OK ? nested.status : r->status;
        m->rotary_dim = round_up((int64_t)((double)m->head_dim * share), 2);
    }
    bool pairs = m->rotary_dim >= 2 && m->rotary_dim % 2 == 0 && m->rotary_dim <= m->head_dim;
    if (!pairs && r->status == TRAINFIT_OK)
        r->status = refuse(r->err,
                           "%s: rotary embeddings need an even width, and cannot rotate %lld of a "
                           "head's %lld; correct head_dim, num_attention_heads or %s",
                           r->source, (long long)m->rotary_dim, (long long)m->head_dim, key);
}

static void read_llama_layers(key_reader *r, model *m)
{
    const family *f = m->family;
    read_activation(r, f->norm == NORM_GEMMA ? "hidden_activation" : "hidden_act", m);
    m->output_bias = f->reads_attention_bias && flag_key(r, "attention_bias", false);
    m->qkv_bias = f->qkv_bias || m->output_bias;
    m->mlp_bias = f->reads_mlp_bias && flag_key(r, "mlp_bias", false);
    m->attention_dropout = real_key(r, "attention_dropout", 1, 0) > 0;
    m->residual_dropout = f->fused_projections && real_key(r, "resid_pdrop", 1, 0) > 0;
    if (f->reads_softcaps) {
        m->logit_softcap =
            real_key(r, "final_logit_softcapping", INFINITY, f->defaults.logit_softcap) > 0;
        /* Gemma 3 stores the attention's cap and never applies it. */
        m->attention_softcap =
            f->defaults.attention_softcap && real_key(r, "attn_logit_softcapping", INFINITY, 1) > 0;
        if (flag_key(r, "use_bidirectional_attention", false))
            bad_key(r, "use_bidirectional_attention", "false, as only causal models are modelled");
    }
    read_window(r, m);
    read_rotation(r, m);
}

static void read_gpt2_layers(key_reader *r, model *m)
{
    double dropout = m->family->defaults.dropout;
    read_activation(r, "activation_function", m);
    m->attention_dropout = real_key(r, "attn_pdrop", 1, dropout) > 0;
    m->residual_dropout = real_key(r, "resid_pdrop", 1, dropout) > 0;
    m->embedding_dropout = real_key(r, "embd_pdrop", 1, dropout) > 0;
    m->upcast_attention = flag_key(r, "reorder_and_upcast_attn", false);
    if (flag_key(r, "add_cross_attention", false))
        bad_key(r, "add_cross_attention", "false, as cross-attention is not modelled");
}

/* Whether bitsandbytes was told to leave any of the decoder's own layers unquantized. */
static bool skips_layers(json_object *skipped)
{
    size_t count =
        json_object_is_type(skipped, json_type_array) ? json_object_array_length(skipped) : 0;
    for (size_t i = 0; i < count; i++) {
        const char *name = json_object_get_string(json_object_array_get_idx(skipped, i));
        size_t length = name ? strlen(name) : 0;
        if (name && (strstr(name, "layers") || strstr(name, "attn") || strstr(name, "mlp") ||
                     (length > 5 && strcmp(name + length - 5, "_proj") == 0)))
            return true;
    }
    return false;
}

static void read_stored_quantization(key_reader *r, model *m)
{
    key_reader q = *r;
    q.object = key_value(r, "quantization_config");
    if (!q.object)
        return;
    if (!json_object_is_type(q.object, json_type_object)) {
        bad_key(r, "quantization_config", "an object");
        return;
    }
    if (flag_key(&q, "load_in_4bit", false))
        m->stored.bits = 4;
    else if (flag_key(&q, "load_in_8bit", false))
        m->stored.bits = 8;
    const char *method = m->stored.bits ? "bitsandbytes" : "an unnamed method";
    copy_string(m->stored.method, sizeof m->stored.method, string_key(&q, "quant_method", method));
    m->stored.double_quant = flag_key(&q, "bnb_4bit_use_double_quant", false);
    m->stored.skips_layers = skips_layers(key_value(&q, "llm_int8_skip_modules"));
    r->status = q.status;
}

static trainfit_status read_family(key_reader *r, model *m)
{
    const char *type = string_key(r, "model_type", NULL);
    TRY(r->status);
    if (!type)
        return refuse(r->err, "%s: model_type is missing; give a model's config.json", r->source);
    m->family = family_named(type);
    if (m->family)
        return TRAINFIT_OK;
    char supported[256];
    family_names(supported, sizeof supported);
    return refuse(r->err, "%s: model_type '%.60s' is not supported; use a model of type %s",
                  r->source, type, supported);
}

trainfit_status model_from_config(json_object *config, const char *source, model *m, notes *said,
                                  trainfit_error *err)
{
    config_reader c = {.keys = {.object = config, .source = source, .err = err}, .m = m};
    *m = (model){0};
    TRY(read_family(&c.keys, m));
    TRY(read_sizes(&c));
    m->tied = flag_key(&c.keys, "tie_word_embeddings", m->family->defaults.tied);
    if (m->family->layout == LAYOUT_GPT2)
        read_gpt2_layers(&c.keys, m);
    else
        read_llama_layers(&c.keys, m);
    read_stored_quantization(&c.keys, m);
    if (*c.defaulted)
        add_note(said, NOTE_ASSUMPTION, "The config omits sizes, so %s's defaults apply: %s.",
                 m->family->type, c.defaulted);
    return c.keys.status;
}
