/* Mamba 2, as transformers runs it without mamba_ssm: every product is broadcast and then summed.
 * In shapes, c counts chunks, l and s are places in one, h heads, p a head's width, n the state's.
 */
#include "layers/blocks/blocks.h"
#include "torch/ops.h"
#include "torch/parameters.h"

typedef struct {
    const recurrent_sizes *sizes;
    int32_t module;
    tensor *dt_bias, *a_log, *skip;
    linear_layer conv, in, out;
    norm_layer norm;
} mamba_block;

/* x is [B, T, h, p], b and c are [B, T, h, n], and a is [B, T, h, 1]; later in chunks. */
enum { X, B, C, A, OPERANDS };

/* The decay between each pair of places along `axis`. */
static tensor *pairwise_decay(graph *g, tensor *x, int axis)
{
    int64_t length = dim(x, axis);
    tensor *apart = unsqueeze(g, x, axis + 1);
    shape size = apart->l.size;
    size.dim[axis + 1] = length;
    tensor *mask = kernel(g, "mask", FIXED(length, length), BOOL, NULL, NULL);
    tensor *lower = masked_fill(g, expand(g, apart, size), mask);
    tensor *sums = masked_fill(g, running_sum(g, lower), pointwise(g, "mask", BOOL, mask, NULL));
    keep(g, lower);
    return exponential(g, sums);
}

static tensor *broadcast_product(graph *g, tensor *a, int a_axis, tensor *b, int b_axis)
{
    a = unsqueeze(g, a, a_axis);
    return mul(g, a, unsqueeze(g, b, b_axis));
}

/* Each chunk's own state, [B, c, h, p, n], to the state before it. */
static tensor *carry_states(graph *g, tensor *states, tensor *decay)
{
    int64_t chunks = dim(states, 1);
    shape first = states->l.size;
    first.dim[1] = 1;
    tensor *zeros = kernel(g, "zeros", first, F32, NULL, NULL);
    states = concatenate_on(g, 1, zeros, states);
    tensor *ends =
        reshape(g, slice(g, decay, 2, 1), BATCHED(dim(decay, 0), chunks, dim(decay, 3), 1));
    tensor *between = pairwise_decay(g, pad(g, ends, 1, chunks + 1), 1);
    tensor *carried = sum_over(g, broadcast_product(g, between, -1, states, 2), 1);
    return slice(g, carried, 1, chunks);
}

/* From operands in chunks to [B, T, h, p], with `skip` added. */
static tensor *scan_chunks(graph *g, tensor *const x[OPERANDS], tensor *skip)
{
    tensor *decay = running_sum(g, x[A]);
    tensor *within = pairwise_decay(g, x[A], 2); /* [B, c, l, s, h, 1] */
    tensor *scores = sum_over(g, broadcast_product(g, x[C], 3, x[B], 2), -1); /* [B, c, l, s, h] */
    tensor *weights = sum_over(g, mul(g, unsqueeze(g, scores, -1), within), -1);
    tensor *diagonal = sum_over(g, broadcast_product(g, weights, -1, x[X], 2), 3);

    tensor *decayed = mul(g, x[B], exponential(g, subtract(g, slice(g, decay, 2, 1), decay)));
    tensor *states =
        carry_states(g, sum_over(g, broadcast_product(g, decayed, -2, x[X], -1), 2), decay);
    tensor *out_decay = exponential(g, decay);
    tensor *read = broadcast_product(g, x[C], -2, states, 2); /* [B, c, l, h, p, n] */
    tensor *carried = mul(g, sum_over(g, read, -1), out_decay);
    tensor *result = add(g, reshape(g, add(g, diagonal, carried), skip->l.size), skip);
    KEEP_ALL(g, x[X], x[B], x[C], within, scores, weights, diagonal, decayed, states, read,
             carried);
    return result;
}

/* mamba2_chunk_scan */
static tensor *chunk_scan(graph *g, const mamba_block *b, tensor *x[OPERANDS], tensor *dt)
{
    const recurrent_sizes *n = b->sizes;
    int64_t length = dim(dt, 1);
    int64_t padded = round_up(length, n->chunk);
    dt = map_saving_input(g, "softplus", add(g, dt, cast(g, b->dt_bias, dt->type)));
    dt = unsqueeze(g, map_saving_input(g, "clamp", dt), -1);
    x[X] = cast(g, x[X], F32);
    for (int i = B; i <= C; i++)
        x[i] = repeat_interleave(g, cast(g, x[i], F32), 2, n->value_heads);
    tensor *gain = unsqueeze(g, b->skip, -1);
    tensor *skip = mul(g, gain, pad(g, x[X], 1, padded));
    x[X] = mul(g, x[X], cast(g, dt, F32));
    x[A] = mul(g, x[A], cast(g, dt, F32));
    for (int i = 0; i < OPERANDS; i++)
        x[i] =
            reshape(g, pad(g, x[i], 1, padded),
                    BATCHED(dim(dt, 0), padded / n->chunk, n->chunk, n->value_heads, dim(x[i], 3)));
    return slice(g, scan_chunks(g, x, skip), 1, length);
}

static tensor *gated_norm(graph *g, const mamba_block *b, tensor *x, tensor *gate)
{
    int64_t groups = b->sizes->key_heads;
    scope s = enter(g, b->norm.module, x);
    tensor *gated = mul(g, x, activate(g, ACT_SILU, cast(g, gate, F32)));
    tensor *unit =
        unit_rms(g, reshape(g, gated, BATCHED(dim(x, 0), dim(x, 1), groups, dim(x, 2) / groups)));
    return leave(g, s, mul(g, b->norm.weight, reshape(g, unit, x->l.size)));
}

static tensor *zero_padding(graph *g, tensor *x, tensor *padding)
{
    return padding ? mul(g, x, unsqueeze(g, padding, -1)) : x;
}

static attended mamba(graph *g, const void *self, const layer_call *call, tensor *x)
{
    enum { GATE, MIXED, STEP };
    const mamba_block *b = self;
    const recurrent_sizes *n = b->sizes;
    int64_t values = n->value_heads * n->value_dim;
    int64_t keys = n->key_heads * n->key_dim;
    scope s = enter(g, b->module, x);
    tensor *projected = linear(g, &b->in, zero_padding(g, x, call->shared[SHARED_MASK]));
    tensor *in[OPERANDS];
    in[A] = unsqueeze(g, mul_scalar(g, exponential(g, cast(g, b->a_log, F32))), -1);
    tensor *parts[3];
    split_widths(g, projected, 3, (const int64_t[]){values, values + 2 * keys, n->value_heads},
                 parts);
    tensor *mixed =
        zero_padding(g, causal_conv(g, &b->conv, parts[MIXED]), call->shared[SHARED_MASK]);
    split_widths(g, mixed, 3, (const int64_t[]){values, keys, keys}, in);
    for (int i = X; i <= C; i++) {
        int64_t heads = i == X ? n->value_heads : n->key_heads;
        in[i] = reshape(g, in[i], BATCHED(dim(x, 0), dim(x, 1), heads, dim(in[i], 2) / heads));
    }
    tensor *scanned = reshape(g, chunk_scan(g, b, in, parts[STEP]), parts[GATE]->l.size);
    tensor *normed = gated_norm(g, b, scanned, parts[GATE]);
    tensor *y = linear(g, &b->out, cast(g, normed, x->type));
    KEEP_ALL(g, projected, mixed, scanned, normed);
    return (attended){.output = leave(g, s, y)};
}

block new_mamba(graph *g, int32_t parent, const model *m)
{
    const recurrent_sizes *n = &m->recurrent;
    int64_t values = n->value_heads * n->value_dim;
    int64_t channels = values + 2 * n->key_heads * n->key_dim;
    mamba_block *b = graph_alloc(g, &g->lasting, sizeof *b);
    b->sizes = n;
    b->module = add_module(g, parent, "mixer");
    b->dt_bias = declare(g, b->module, "dt_bias", FIXED(n->value_heads), PARAMETER_PLAIN);
    b->a_log = declare(g, b->module, "A_log", FIXED(n->value_heads), PARAMETER_PLAIN);
    b->skip = declare(g, b->module, "D", FIXED(n->value_heads), PARAMETER_PLAIN);
    b->conv = new_causal_conv(g, b->module, channels, n->kernel, n->conv_bias);
    b->in =
        new_linear(g, b->module, "in_proj", m->hidden, values + channels + n->value_heads, n->bias);
    b->norm = new_rms_norm(g, b->module, "norm", values, NULL);
    b->out = new_linear(g, b->module, "out_proj", values, m->hidden, n->bias);
    return (block){b, mamba};
}
