/* Reads a transformers config.json into a model: its family, and the sizes that all have. */
#include <stdio.h>
#include <string.h>

#include "base/strings.h"
#include "model/config.h"

static const char *key_name(const config_reader *c, const char *common, const char *own)
{
    return own && !has_key(&c->keys, common) ? own : common;
}

int64_t required_dimension(config_reader *c, const char *key)
{
    key_reader *r = &c->keys;
    if (!has_key(r, key) && r->status == TRAINFIT_OK)
        r->status = refuse(r->err, "%s: %s is missing; add it, or give the model's own config.json",
                           r->source, key);
    return whole_key(r, key, 1, 1);
}

int64_t dimension(config_reader *c, const char *key, int64_t fallback)
{
    if (!fallback)
        return required_dimension(c, key);
    if (!has_key(&c->keys, key)) {
        char item[96];
        snprintf(item, sizeof item, "%s%s %lld", c->section, key, (long long)fallback);
        append_item(c->defaulted, sizeof c->defaulted, ", ", item);
    }
    return whole_key(&c->keys, key, 1, fallback);
}

int64_t layer_count(config_reader *c, const char *key, int64_t fallback)
{
    int64_t count = dimension(c, key, fallback);
    if (count > MAX_LAYERS)
        bad_key(&c->keys, key, "at most 4,096, the limit on layers");
    return min64(count, MAX_LAYERS);
}

int64_t bounded_product(config_reader *c, const char *what, int64_t a, int64_t b)
{
    key_reader *r = &c->keys;
    if (size_mul(a, b) <= MAX_DIMENSION)
        return a * b;
    if (r->status == TRAINFIT_OK)
        r->status = refuse(r->err, "%s: %s%s is over the limit of 2^30; correct it", r->source,
                           c->section, what);
    return 1;
}

void check_divides(config_reader *c, const char *part_key, int64_t part, const char *whole_key,
                   int64_t whole)
{
    key_reader *r = &c->keys;
    if (whole % part != 0 && r->status == TRAINFIT_OK)
        r->status = refuse(r->err, "%s: %s (%lld%s) does not divide %s (%lld); correct one of them",
                           r->source, part_key, (long long)part,
                           has_key(r, part_key) ? "" : " by default", whole_key, (long long)whole);
}

activation_kind activation_named(key_reader *r, const char *key, const char *name)
{
    static const activation_kind kinds[] = {ACT_SILU,     ACT_SILU, ACT_GELU,        ACT_GELU,
                                            ACT_GELU_NEW, ACT_RELU, ACT_RELU_SQUARED};
    int position = position_in("silu|swish|gelu|gelu_pytorch_tanh|gelu_new|relu|relu2", name);
    if (position < 0)
        bad_key(r, key,
                "one that is modelled: silu, gelu, gelu_pytorch_tanh, gelu_new, relu or relu2");
    return kinds[position < 0 ? 0 : position];
}

static void read_heads(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    const family *f = m->family;
    const char *heads_key = key_name(c, "num_attention_heads", f->keys.heads);
    m->heads = dimension(c, heads_key, f->defaults.heads);
    bool grouped = model_is_causal(m) && f->layout != LAYOUT_GPT2;
    if (grouped && !f->latent_attention)
        m->kv_heads = optional_dimension(r, "num_key_value_heads", f->defaults.kv_heads);
    if (f->layout != LAYOUT_GPT2 && f->layout != LAYOUT_BERT)
        m->head_dim =
            optional_dimension(r, key_name(c, "head_dim", f->keys.head_dim), f->defaults.head_dim);
    if (f->heads_divide_hidden || (!m->head_dim && !f->latent_attention))
        check_divides(c, heads_key, m->heads, key_name(c, "hidden_size", f->keys.hidden),
                      m->hidden);
    m->kv_heads = m->kv_heads ? m->kv_heads : m->heads;
    m->head_dim = m->head_dim ? m->head_dim : m->hidden / m->heads;
    check_divides(c, "num_key_value_heads", m->kv_heads, "num_attention_heads", m->heads);
    bounded_product(c, "the number of heads times head_dim", m->heads, m->head_dim);
}

static void read_sizes(config_reader *c, bool nested)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    const family *f = m->family;
    const key_names *own = &f->keys;
    /* A whole config without its width or depth is broken: no default could be the user's model. */
    m->hidden =
        dimension(c, key_name(c, "hidden_size", own->hidden), nested ? f->defaults.hidden : 0);
    if (f->layout != LAYOUT_NEMOTRON) /* whose list of layers gives their number */
        m->layers = layer_count(c, key_name(c, "num_hidden_layers", own->layers),
                                nested ? f->defaults.layers : 0);
    if (f->defaults.vocab)
        m->vocab = dimension(c, "vocab_size", f->defaults.vocab);
    m->max_positions = whole_key(r, key_name(c, "max_position_embeddings", own->positions), 1,
                                 f->defaults.max_positions);
    const char *inner_key = own->inner ? own->inner : "intermediate_size";
    if (f->layout == LAYOUT_GPT2) {
        m->inner = optional_dimension(r, inner_key, 0);
        m->inner = m->inner ? m->inner : 4 * m->hidden;
    } else if (f->defaults.inner) {
        m->inner = dimension(c, inner_key, f->defaults.inner);
    }
    read_heads(c);
    const char *activation_key = own->activation ? own->activation : "hidden_act";
    if (f->defaults.activation)
        m->activation = activation_named(r, activation_key,
                                         string_key(r, activation_key, f->defaults.activation));
}

static trainfit_status refuse_type(const key_reader *r, const char *type)
{
    char supported[320];
    family_names(supported, sizeof supported);
    return refuse(r->err,
                  "%s: model_type '%.60s' is not supported; trace it in Python with "
                  "trainfit.plan_model, or use one of %s",
                  r->source, type, supported);
}

/* Leaves the reader on the text model's keys. */
static trainfit_status read_family(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    const char *type = string_key(r, "model_type", NULL);
    TRY(r->status);
    const char *format = json_text(key_value(r, "format"));
    if (!type && format && strncmp(format, "trainfit-", strlen("trainfit-")) == 0)
        return refuse(r->err, "%s: a %s file, not a model; give a model's config.json", r->source,
                      format);
    if (!type)
        return refuse(r->err, "%s: model_type is missing; give a model's config.json", r->source);
    m->wrapper = wrapper_named(type);
    if (m->wrapper) {
        type = m->wrapper->text_type;
        if (key_value(r, "text_config") || !m->wrapper->may_be_flat)
            *r = object_reader(r, "text_config");
        TRY(r->status);
        if (m->wrapper->reads_text_type)
            type = string_key(r, "model_type", type);
    }
    m->family = family_named(type);
    if (!m->family ||
        (m->wrapper && m->wrapper->reads_text_type && m->family->layout != LAYOUT_LLAMA))
        return refuse_type(r, type);
    return r->status;
}

static int stored_bits(key_reader *r)
{
    json_value *named = key_value(r, key_value(r, "dtype") ? "dtype" : "torch_dtype");
    const char *type = json_string(named, "");
    return strstr(type, "float32") ? 32 : 16 * (strstr(type, "float16") != NULL);
}

trainfit_status model_from_config(json_value *config, const char *source, model *m, notes *said,
                                  trainfit_error *err)
{
    const key_reader top = {.object = config, .source = source, .err = err};
    config_reader c = {.keys = top, .m = m, .said = said, .section = ""};
    *m = (model){0};
    TRY(read_family(&c));
    read_sizes(&c, c.keys.object != config);
    TRY(c.keys.status);
    m->tied = flag_key(&c.keys, "tie_word_embeddings", m->family->defaults.tied);
    if (model_is_causal(m))
        read_decoder(&c);
    else
        read_encoder(&c);
    TRY(c.keys.status);

    c.keys = top;
    if (m->wrapper) {
        bool inherited = m->wrapper->may_be_flat && m->tied;
        m->tied = flag_key(&c.keys, "tie_word_embeddings", m->wrapper->tied) || inherited;
        read_towers(&c);
    }
    read_stored_quantization(&c.keys, &m->stored);
    m->stored_bits = stored_bits(&c.keys);
    if (*c.defaulted)
        add_note(said, NOTE_ASSUMPTION, "The config omits sizes, so %s's defaults apply: %s.",
                 model_type(m), c.defaulted);
    return c.keys.status;
}
