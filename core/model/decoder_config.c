/* The keys of causal language models that say how their layers differ. */
#include <math.h>

#include "base/strings.h"
#include "model/config.h"

static void read_layer_types(key_reader *r, model *m)
{
    json_value *types = key_value(r, "layer_types");
    bool linear = m->family->gated_delta;
    const char *names =
        linear ? "full_attention|linear_attention" : "full_attention|sliding_attention";
    bool valid = json_is(types, JSON_LIST) && json_length(types) == (size_t)m->layers;
    for (int64_t i = 0; valid && i < m->layers; i++) {
        const char *type = json_text(json_item(types, (size_t)i));
        int position = type ? position_in(names, type) : -1;
        if (position > 0)
            m->kinds[i] = linear ? LAYER_RECURRENT : LAYER_SLIDING;
        valid = position == 0 || (position > 0 && (linear || m->window > 0));
    }
    if (!valid)
        bad_key(r, "layer_types",
                linear
                    ? "a list with full_attention or linear_attention for each of num_hidden_layers"
                    : "a list with full_attention, or sliding_attention and a sliding_window, "
                      "for each of num_hidden_layers");
}

static void read_window(key_reader *r, model *m)
{
    const family *f = m->family;
    bool late = f->window_rule == WINDOW_LATE_LAYERS;
    if ((!late && f->window_rule != WINDOW_IF_ASKED) || flag_key(r, "use_sliding_window", false))
        m->window = optional_dimension(r, "sliding_window", f->defaults.window);
    if (key_value(r, "layer_types") && (late || f->window_rule == WINDOW_PATTERN)) {
        read_layer_types(r, m);
        return;
    }
    if (!m->window)
        return;
    int64_t first = late ? whole_key(r, "max_window_layers", 0, f->rope_per_sample ? 80 : 28) : 0;
    int64_t period = f->window_period;
    if (f->rope_per_layer_type)
        period = whole_key(r, "sliding_window_pattern", 1, period);
    for (int64_t i = first; i < m->layers; i++)
        m->kinds[i] = period == 0 || (i + 1) % period != 0 ? LAYER_SLIDING : LAYER_FULL;
}

static void read_rotation(key_reader *r, model *m)
{
    static const char key[] = "partial_rotary_factor";
    double usual = m->family->defaults.rotary_share;
    m->rotary_dim = m->rotary_dim ? m->rotary_dim : m->head_dim;
    if (usual > 0) {
        key_reader nested = *r;
        nested.object = key_value(r, "rope_parameters");
        double share = real_key(has_key(&nested, key) ? &nested : r, key, 1, usual);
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

static void read_latent_attention(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    m->latent.query_rank = optional_dimension(r, "q_lora_rank", 1536);
    m->latent.key_rank = dimension(c, "kv_lora_rank", 512);
    m->latent.value_dim = dimension(c, "v_head_dim", 128);
    m->rotary_dim = dimension(c, "qk_rope_head_dim", 64);
    m->head_dim = dimension(c, "qk_nope_head_dim", 128) + m->rotary_dim;
    bounded_product(c, "the width of all heads", m->heads, m->head_dim + m->latent.value_dim);
    if (m->rope == ROPE_INTERLEAVED && !flag_key(r, "rope_interleave", true))
        m->rope = ROPE_SWAPPED;
}

static void check_recurrent_sizes(config_reader *c, const char *key_heads, const char *value_heads)
{
    const recurrent_sizes *s = &c->m->recurrent;
    check_divides(c, key_heads, s->key_heads, value_heads, s->value_heads);
    bounded_product(c, "the size of the recurrent state", s->value_heads,
                    s->key_dim * s->value_dim);
}

static void read_gated_delta(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    recurrent_sizes *s = &m->recurrent;
    s->key_heads = dimension(c, "linear_num_key_heads", 16);
    s->key_dim = dimension(c, "linear_key_head_dim", 128);
    s->value_heads = dimension(c, "linear_num_value_heads", 32);
    s->value_dim = dimension(c, "linear_value_head_dim", 128);
    s->kernel = whole_key(r, "linear_conv_kernel_dim", 1, 4);
    s->chunk = 64;
    check_recurrent_sizes(c, "linear_num_key_heads", "linear_num_value_heads");
    if (key_value(r, "layer_types")) {
        read_layer_types(r, m);
        return;
    }
    int64_t period = whole_key(r, "full_attention_interval", 1, 4);
    for (int64_t i = 0; i < m->layers; i++)
        m->kinds[i] = (i + 1) % period != 0 ? LAYER_RECURRENT : LAYER_FULL;
}

/* Nemotron-H's layers each have one block: by a list of names, or by a letter for each. */
static void read_blocks(key_reader *r, model *m)
{
    static const char letters[] = "M*E-";
    static const char names[] = "linear_attention|full_attention|moe|mlp|mamba|attention";
    static const layer_kind kinds[] = {LAYER_RECURRENT, LAYER_FULL,      LAYER_UNMIXED,
                                       LAYER_UNMIXED,   LAYER_RECURRENT, LAYER_FULL};
    enum { EXPERTS = 2 };
    const char *key = key_value(r, "layer_types") ? "layer_types" : "layers_block_type";
    json_value *list = key_value(r, key);
    key = list ? key : "hybrid_override_pattern";
    const char *pattern = list ? "" : string_key(r, key, "");
    size_t count = list ? list_key(r, key, 1, MAX_LAYERS) : strlen(pattern);
    bool valid = count > 0 && count <= MAX_LAYERS && strspn(pattern, letters) == strlen(pattern);
    for (size_t i = 0; valid && i < count; i++) {
        const char *name = list ? json_text(json_item(list, i)) : NULL;
        int position = list ? position_in(names, name ? name : "")
                            : (int)(strchr(letters, pattern[i]) - letters);
        valid = position >= 0;
        m->kinds[i] = kinds[valid ? position : 0];
        m->routed[i] = position == EXPERTS;
        m->layers++;
    }
    if (!valid)
        bad_key(r, key,
                list ? "a list of linear_attention, full_attention, moe and mlp"
                     : "one of M, *, E and - for each of up to 4,096 layers");
}

/* The older name of a key wins if the config has it. */
static const char *mamba_key(const key_reader *r, const char *older, const char *key)
{
    return has_key(r, older) ? older : key;
}

static void read_nemotron(config_reader *c)
{
    key_reader *r = &c->keys;
    recurrent_sizes *s = &c->m->recurrent;
    const char *groups_key = mamba_key(r, "mamba_n_groups", "n_groups");
    read_blocks(r, c->m);
    c->m->tied = false;
    s->key_heads = dimension(c, groups_key, 8);
    s->key_dim = dimension(c, "ssm_state_size", 128);
    s->value_heads = dimension(c, "mamba_num_heads", 128);
    s->value_dim = dimension(c, "mamba_head_dim", 64);
    s->kernel = whole_key(r, mamba_key(r, "mamba_d_conv", "conv_kernel"), 1, 4);
    s->chunk = whole_key(r, mamba_key(r, "mamba_chunk_size", "chunk_size"), 1, 128);
    s->conv_bias = flag_key(r, mamba_key(r, "mamba_conv_bias", "use_conv_bias"), true);
    s->bias = flag_key(r, "use_bias", false);
    check_recurrent_sizes(c, groups_key, "mamba_num_heads");
}

/* Newer configs repeat these sizes under per_layer_config, for each layer of full attention. */
static void read_full_attention(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    int64_t kv_heads = 0;
    m->gemma4.full_head_dim = m->head_dim;
    if (!has_key(r, "per_layer_config")) {
        m->gemma4.full_head_dim = dimension(c, "global_head_dim", 512);
        if (m->gemma4.keys_are_values)
            kv_heads = optional_dimension(r, "num_global_key_value_heads", 0);
    } else if (key_value(r, "per_layer_config")) {
        key_reader layers = object_reader(r, "per_layer_config");
        if (layers.status == TRAINFIT_OK && json_length(layers.object) > 0) {
            layers = object_reader(&layers, json_key(json_next(layers.object, NULL)));
            m->gemma4.full_head_dim = whole_key(&layers, "head_dim", 1, m->head_dim);
            kv_heads = optional_dimension(&layers, "num_key_value_heads", 0);
        }
        r->status = layers.status;
    }
    kv_heads = kv_heads ? kv_heads : m->kv_heads;
    check_divides(c, "num_global_key_value_heads", kv_heads, "num_attention_heads", m->heads);
    bounded_product(c, "the number of heads times global_head_dim", m->heads,
                    m->gemma4.full_head_dim);
    if (m->gemma4.full_head_dim % 2 != 0)
        bad_key(r, "global_head_dim", "even, for rotary embeddings");
    m->gemma4.full_group = m->heads / kv_heads;
}

static void read_gemma4(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    m->kinds[m->layers - 1] = LAYER_FULL;
    m->gemma4.keys_are_values = flag_key(r, "attention_k_eq_v", false);
    m->gemma4.doubles_mlp = flag_key(r, "use_double_wide_mlp", false);
    m->gemma4.input_width = whole_key(r, "hidden_size_per_layer_input", 0, 256);
    if (m->gemma4.input_width)
        m->gemma4.input_vocab = dimension(c, "vocab_size_per_layer_input", 262144);
    read_full_attention(c);

    m->gemma4.sharing_layers = whole_key(r, "num_kv_shared_layers", 0, 0);
    int64_t own = max64(0, m->layers - m->gemma4.sharing_layers);
    for (int64_t i = own; i < m->layers; i++)
        if (!memchr(m->kinds, m->kinds[i], (size_t)own))
            bad_key(r, "num_kv_shared_layers",
                    "few enough to leave a layer of each type before them");
}

static void read_softcaps(key_reader *r, model *m)
{
    static const char both_ways[] = "use_bidirectional_attention";
    const family *f = m->family;
    m->logit_softcap =
        real_key(r, "final_logit_softcapping", INFINITY, f->defaults.logit_softcap) > 0;
    /* Gemma 3 stores the attention's cap and never applies it; with a tower, the logits' too. */
    m->attention_softcap =
        f->defaults.attention_softcap && real_key(r, "attn_logit_softcapping", INFINITY, 1) > 0;
    m->logit_softcap &= !m->wrapper || m->wrapper->tower != TOWER_SIGLIP;
    if (f->layout == LAYOUT_GEMMA4 ? strcmp(string_key(r, both_ways, ""), "all") == 0
                                   : flag_key(r, both_ways, false))
        bad_key(r, both_ways, "off for text, as only causal models are modelled");
}

static void read_gpt2_layers(key_reader *r, model *m)
{
    double dropout = m->family->defaults.dropout;
    m->attention_dropout = real_key(r, "attn_pdrop", 1, dropout) > 0;
    m->residual_dropout = real_key(r, "resid_pdrop", 1, dropout) > 0;
    m->embedding_dropout = real_key(r, "embd_pdrop", 1, dropout) > 0;
    m->upcast_attention = flag_key(r, "reorder_and_upcast_attn", false);
    if (flag_key(r, "add_cross_attention", false))
        bad_key(r, "add_cross_attention", "false, as cross-attention is not modelled");
}

void read_decoder(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    const family *f = m->family;
    if (f->layout == LAYOUT_GPT2) {
        read_gpt2_layers(r, m);
        return;
    }
    m->rope = f->rope;
    m->output_bias =
        f->reads_attention_bias && flag_key(r, "attention_bias", f->defaults.attention_bias);
    m->qkv_bias = f->qkv_bias || m->output_bias;
    m->mlp_bias = f->reads_mlp_bias && flag_key(r, "mlp_bias", false);
    m->attention_dropout = real_key(r, "attention_dropout", 1, 0) > 0;
    m->residual_dropout = f->fused_projections && real_key(r, "resid_pdrop", 1, 0) > 0;
    if (f->reads_softcaps)
        read_softcaps(r, m);
    if (f->window_rule != WINDOW_NEVER)
        read_window(r, m);
    if (f->latent_attention)
        read_latent_attention(c);
    if (f->gated_delta)
        read_gated_delta(c);
    if (f->layout == LAYOUT_NEMOTRON)
        read_nemotron(c);
    if (f->layout == LAYOUT_GEMMA4)
        read_gemma4(c);
    if (m->rope != ROPE_NONE)
        read_rotation(r, m);
    if (f->experts.routing != ROUTE_NONE)
        read_experts(c);
}
