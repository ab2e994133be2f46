/* Qwen3.5's linear attention, as transformers runs it without flash-linear-attention. */
#include "layers/blocks/blocks.h"
#include "layers/blocks/chunk_loop.h"
#include "torch/ops.h"
#include "torch/parameters.h"

typedef struct {
    const recurrent_sizes *sizes;
    int32_t module;
    tensor *dt_bias, *a_log;
    linear_layer conv, out, qkv, z, b, a;
    norm_layer norm;
} delta_block;

enum { QUERY, KEY, VALUE, BETA, DECAY, OPERANDS };

static tensor *l2_normalized(graph *g, tensor *x)
{
    return mul(g, x, rsqrt(g, add_scalar(g, sum_keeping(g, mul(g, x, x)))));
}

static tensor *in_chunks(graph *g, tensor *x, int64_t chunk)
{
    return reshape(g, x, BATCHED(dim(x, 0), dim(x, 1), dim(x, 2) / chunk, chunk, dim(x, 3)));
}

/* From [B, T, H, width] to fp32 [B, H, whole chunks, width]. */
static void upcast_and_pad(graph *g, tensor *x[OPERANDS], int64_t padded)
{
    for (int i = 0; i < OPERANDS; i++)
        x[i] = cast_contiguous(g, transpose(g, x[i], 1, 2), F32);
    x[QUERY] = l2_normalized(g, x[QUERY]);
    x[KEY] = l2_normalized(g, x[KEY]);
    x[QUERY] = mul_scalar(g, x[QUERY]);
    const tensor *unpadded[] = {x[QUERY], x[KEY], x[VALUE]};
    for (int i = 0; i < OPERANDS; i++)
        x[i] = pad(g, x[i], 2, padded);
    for (size_t i = 0; i < COUNT(unpadded); i++)
        keep(g, unpadded[i]);
}

/* torch_chunk_gated_delta_rule, to [B, T, H, width]. */
static tensor *delta_rule(graph *g, tensor *const given[OPERANDS], int64_t chunk)
{
    int64_t length = dim(given[QUERY], 1);
    tensor *x[OPERANDS];
    memcpy(x, given, sizeof x);
    upcast_and_pad(g, x, round_up(length, chunk));
    tensor *v_beta = in_chunks(g, mul(g, x[VALUE], x[BETA]), chunk);
    tensor *k_beta = in_chunks(g, mul(g, x[KEY], x[BETA]), chunk);
    tensor *query = in_chunks(g, x[QUERY], chunk);
    tensor *key = in_chunks(g, x[KEY], chunk);

    tensor *upper = kernel(g, "mask", FIXED(chunk, chunk), BOOL, NULL, NULL);
    tensor *decay = running_sum(g, in_chunks(g, x[DECAY], chunk));
    tensor *pairwise =
        exponential(g, masked_fill(g, subtract(g, decay, transpose(g, decay, 3, 4)), upper));
    tensor *system = mul(g, batched_matmul(g, k_beta, transpose(g, key, 3, 4)), pairwise);
    chunk_inputs in = {0};
    in.scores = mul(g, batched_matmul(g, query, transpose(g, key, 3, 4)), pairwise);
    tensor *decayed = mul(g, k_beta, exponential(g, decay));
    in.values = solve_triangular(g, system, v_beta);
    in.decayed_keys = solve_triangular(g, system, decayed);
    in.queries = mul(g, query, exponential(g, decay));
    in.keys = mul(g, key, exponential(g, subtract(g, slice(g, decay, 3, 1), decay)));
    in.decay = exponential(g, slice(g, decay, 3, 1));

    tensor *result = slice(g, reshape(g, chunk_loop(g, &in), x[VALUE]->l.size), 2, length);
    result = cast_contiguous(g, transpose(g, result, 1, 2), given[QUERY]->type);
    KEEP_ALL(g, x[VALUE], v_beta, k_beta, pairwise, system, decayed, in.scores, in.values,
             in.decayed_keys, in.queries, in.keys);
    return result;
}

static tensor *gated_norm(graph *g, const norm_layer *norm, tensor *x, tensor *gate)
{
    scope s = enter(g, norm->module, x);
    tensor *unit = unit_rms(g, cast(g, x, F32));
    tensor *scaled = mul(g, norm->weight, cast(g, unit, x->type));
    keep(g, unit);
    tensor *gated = mul(g, scaled, activate(g, ACT_SILU, cast(g, gate, F32)));
    return leave(g, s, cast(g, gated, x->type));
}

static tensor *by_head(graph *g, tensor *x, int64_t heads)
{
    return reshape(g, x, BATCHED(dim(x, 0), dim(x, 1), heads, dim(x, 2) / heads));
}

static attended gated_delta(graph *g, const void *self, const layer_call *call, tensor *x)
{
    const delta_block *d = self;
    const recurrent_sizes *n = d->sizes;
    scope s = enter(g, d->module, x);
    if (call->shared[SHARED_MASK])
        x = mul(g, x, unsqueeze(g, call->shared[SHARED_MASK], -1));
    tensor *mixed = linear(g, &d->qkv, x);
    tensor *z = linear(g, &d->z, x);
    tensor *b = linear(g, &d->b, x);
    tensor *a = linear(g, &d->a, x);
    mixed = causal_conv(g, &d->conv, mixed);

    tensor *in[OPERANDS];
    int64_t keys = n->key_heads * n->key_dim;
    split_widths(g, mixed, 3, (const int64_t[]){keys, keys, dim(z, -1)}, in);
    for (int i = QUERY; i <= VALUE; i++)
        in[i] = by_head(g, in[i], i == VALUE ? n->value_heads : n->key_heads);
    in[BETA] = unsqueeze(g, map_saving_result(g, "sigmoid", b), -1);
    tensor *rate = mul_scalar(g, exponential(g, cast(g, d->a_log, F32)));
    tensor *step = map_saving_input(g, "softplus", add(g, cast(g, a, F32), d->dt_bias));
    in[DECAY] = unsqueeze(g, mul(g, rate, step), -1);
    for (int i = QUERY; i <= KEY && n->value_heads > n->key_heads; i++)
        in[i] = repeat_interleave(g, in[i], 2, n->value_heads);

    tensor *y = flatten_rows(g, delta_rule(g, in, n->chunk));
    y = gated_norm(g, &d->norm, y, reshape(g, z, y->l.size));
    y = linear(g, &d->out, reshape(g, y, z->l.size));
    KEEP_ALL(g, x, mixed, z, b, a, in[QUERY], in[KEY]);
    return (attended){.output = leave(g, s, y)};
}

block new_gated_delta(graph *g, int32_t parent, const model *m)
{
    const recurrent_sizes *n = &m->recurrent;
    int64_t values = n->value_heads * n->value_dim;
    int64_t channels = 2 * n->key_heads * n->key_dim + values;
    delta_block *d = graph_alloc(g, &g->lasting, sizeof *d);
    d->sizes = n;
    d->module = add_module(g, parent, "linear_attn");
    d->dt_bias = declare(g, d->module, "dt_bias", FIXED(n->value_heads), PARAMETER_PLAIN);
    d->a_log = declare(g, d->module, "A_log", FIXED(n->value_heads), PARAMETER_PLAIN);
    d->conv = new_causal_conv(g, d->module, channels, n->kernel, false);
    d->norm = new_rms_norm(g, d->module, "norm", n->value_dim, NULL);
    d->out = new_linear(g, d->module, "out_proj", values, m->hidden, false);
    d->qkv = new_linear(g, d->module, "in_proj_qkv", m->hidden, channels, false);
    d->z = new_linear(g, d->module, "in_proj_z", m->hidden, values, false);
    d->b = new_linear(g, d->module, "in_proj_b", m->hidden, n->value_heads, false);
    d->a = new_linear(g, d->module, "in_proj_a", m->hidden, n->value_heads, false);
    return (block){d, gated_delta};
}
