/* The keys of a mixture of experts. */
#include "model/config.h"

/* transformers maps these two onto each family's own name. */
static const char *count_key(const key_reader *r, const expert_rules *rules)
{
    if (has_key(r, rules->count_key))
        return rules->count_key;
    if (has_key(r, "num_local_experts"))
        return "num_local_experts";
    return has_key(r, "num_experts") ? "num_experts" : rules->count_key;
}

static void leave_dense(key_reader *r, model *m)
{
    static const char key[] = "mlp_only_layers";
    size_t count = key_value(r, key) ? list_key(r, key, 0, MAX_LAYERS) : 0;
    for (size_t i = 0; i < count; i++) {
        json_value *item = json_item(key_value(r, key), i);
        int64_t layer = json_integer(item);
        if (!json_is(item, JSON_INTEGER))
            bad_key(r, key, "a list of layers' numbers");
        else if (layer >= 0 && layer < m->layers)
            m->routed[layer] = false;
    }
}

static void choose_layers(key_reader *r, model *m)
{
    const family *f = m->family;
    if (f->layout == LAYOUT_NEMOTRON ||
        (f->layout == LAYOUT_GEMMA4 && !flag_key(r, "enable_moe_block", false)))
        return;
    bool skips = f->experts.routing == ROUTE_QWEN && !f->gated_delta;
    int64_t step = skips ? whole_key(r, "decoder_sparse_step", 1, 1) : 1;
    int64_t first =
        f->latent_attention ? whole_key(r, "first_k_dense_replace", 0, f->experts.dense_layers) : 0;
    for (int64_t i = first; i < m->layers; i++)
        m->routed[i] = (i + 1) % step == 0;
    if (skips)
        leave_dense(r, m);
}

static void read_widths(config_reader *c)
{
    model *m = c->m;
    const expert_rules *rules = &m->family->experts;
    expert_sizes *e = &m->experts;
    bool nemotron = m->family->layout == LAYOUT_NEMOTRON;
    bool own_width = rules->inner || rules->routing == ROUTE_GEMMA;
    e->inner = own_width ? dimension(c, "moe_intermediate_size", rules->inner) : m->inner;
    m->inner = m->inner ? m->inner : e->inner;
    if (rules->shared_count)
        e->shared_inner =
            bounded_product(c, "n_shared_experts times moe_intermediate_size", e->inner,
                            whole_key(&c->keys, "n_shared_experts", 0, rules->shared_count));
    else if (rules->shared_inner)
        e->shared_inner = dimension(
            c, nemotron ? "moe_shared_expert_intermediate_size" : "shared_expert_intermediate_size",
            rules->shared_inner);
    if (nemotron)
        e->latent = optional_dimension(&c->keys, "moe_latent_size", 0);
}

void read_experts(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    const expert_rules *rules = &m->family->experts;
    expert_sizes *e = &m->experts;
    choose_layers(r, m);
    if (!memchr(m->routed, true, (size_t)m->layers))
        return;

    const char *active_key =
        rules->routing == ROUTE_GEMMA ? "top_k_experts" : "num_experts_per_tok";
    e->count = dimension(c, count_key(r, rules), rules->count);
    e->active = dimension(c, active_key, rules->active);
    if (e->active > e->count)
        bad_key(r, active_key, "at most the number of experts");
    read_widths(c);

    bool grouped = rules->routing == ROUTE_DEEPSEEK_V2 &&
                   strcmp(string_key(r, "topk_method", "greedy"), "group_limited_greedy") == 0;
    if (rules->groups || grouped) {
        e->groups = dimension(c, "n_group", rules->groups);
        check_divides(c, "n_group", e->groups, count_key(r, rules), e->count);
    }
    e->normalizes = rules->reads_normalizes ? flag_key(r, "norm_topk_prob", rules->normalizes)
                                            : rules->normalizes;
    e->jitters = rules->routing == ROUTE_MIXTRAL && real_key(r, "router_jitter_noise", 1, 0) > 0;
    e->balance_loss = flag_key(r, "output_router_logits", false);
}
