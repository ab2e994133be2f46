#include "layers/attention.h"

#include "layers/modules.h"
#include "torch/ops.h"

tensor *split_heads(graph *g, tensor *x, int64_t head_dim)
{
    shape size = BATCHED(dim(x, 0), dim(x, 1), dim(x, 2) / head_dim, head_dim);
    return transpose(g, reshape(g, x, size), 1, 2);
}

tensor *join_heads(graph *g, tensor *x)
{
    return contiguous(g, reshape(g, x, BATCHED(dim(x, 0), dim(x, 1), dim(x, 2) * dim(x, 3))));
}

tensor *causal_mask(graph *g, const tensor *embeddings, const tensor *padding, int64_t window)
{
    int kind = g->spec->attention;
    int64_t length = dim(embeddings, 1);
    tensor *present = padding ? pointwise(g, "padding mask", BOOL, padding, NULL) : NULL;
    if (kind == ATTENTION_FLASH)
        return present;
    if (kind != ATTENTION_EAGER && !padding && (!window || length < window))
        return NULL; /* is_causal says it all */

    tensor *mask = kernel(g, "mask", FIXED(1, 1, length, length), BOOL, NULL, NULL);
    if (window)
        mask = pointwise(g, "mask", BOOL, mask, pointwise(g, "mask", BOOL, mask, NULL));
    shape size = BATCHED(dim(embeddings, 0), 1, length, length);
    mask = padding ? kernel(g, "mask", size, BOOL, mask, present) : expand(g, mask, size);
    return kind == ATTENTION_EAGER ? kernel(g, "mask", size, embeddings->type, mask, NULL) : mask;
}

tensor *padding_mask(graph *g, const tensor *embeddings, const tensor *padding)
{
    return padding ? causal_mask(g, embeddings, padding, 0) : NULL; /* of the same size */
}

static tensor *eager_scores(graph *g, const model *m, const attention_inputs *in, tensor *key)
{
    if (!m->upcast_attention)
        return mul_scalar(g, batched_matmul(g, in->query, transpose(g, key, 2, 3)));

    /* GPT-2's baddbmm into an fp32 buffer, outside autocast. */
    tensor *buffer = allocate(g, "scores", with_width(in->query->l.size, dim(key, 2)), F32);
    bool autocast = g->autocast;
    g->autocast = false;
    tensor *query = cast(g, contiguous(g, in->query), F32);
    tensor *turned = cast(g, contiguous(g, transpose(g, key, 2, 3)), F32);
    tensor *scores = batched_matmul(g, query, turned);
    g->autocast = autocast;
    keep(g, buffer);
    return scores;
}

/* The sinks join the scores as one more column, which the probabilities then leave out. */
static tensor *softmax_with_sinks(graph *g, const model *m, const attention_inputs *in,
                                  tensor *sinks, tensor *scores, tensor *locals[2])
{
    tensor *column = reshape(g, sinks, FIXED(1, dim(sinks, 0), 1, 1));
    tensor *joined = concatenate(g, scores, expand(g, column, with_width(scores->l.size, 1)));
    tensor *where = NULL;
    locals[0] = subtract(g, joined, top_k(g, joined, 1, &where));
    locals[1] = softmax(g, locals[0], joined->type);
    tensor *weights = dropout(g, slice(g, locals[1], -1, dim(scores, -1)), m->attention_dropout);
    weights = cast(g, weights, in->value->type);
    keep(g, scores);
    return weights;
}

static tensor *probabilities(graph *g, const model *m, const attention_inputs *in, tensor *scores)
{
    model_layout kind = m->family->layout;
    bool gpt2 = kind == LAYOUT_GPT2;
    bool casts_back = kind != LAYOUT_BERT && kind != LAYOUT_T5;
    tensor *weights =
        softmax(g, scores, (gpt2 || !casts_back) && !g->autocast ? scores->type : F32);
    keep(g, scores);
    if (casts_back)
        weights = cast(g, weights, (gpt2 ? in->value : in->query)->type);
    if (!gpt2)
        keep(g, scores);
    return dropout(g, weights, m->attention_dropout);
}

static attended eager_attention(graph *g, const model *m, const attention_inputs *in, tensor *sinks)
{
    tensor *key = repeat_heads(g, in->key, dim(in->query, 1));
    tensor *value = repeat_heads(g, in->value, dim(in->query, 1));
    tensor *scores = eager_scores(g, m, in, key);
    if (m->attention_softcap)
        scores = soft_cap(g, scores);
    if (in->bias)
        scores = add(g, scores, in->bias);
    if (in->mask)
        scores = add(g, scores, in->mask);
    tensor *locals[2] = {0};
    tensor *weights = sinks ? softmax_with_sinks(g, m, in, sinks, scores, locals)
                            : probabilities(g, m, in, scores);
    tensor *result = transpose(g, batched_matmul(g, weights, value), 1, 2);
    if (m->family->layout != LAYOUT_GPT2)
        result = contiguous(g, result);
    keep(g, key);
    keep(g, value);
    keep(g, locals[0]);
    keep(g, locals[1]);
    return (attended){result, weights};
}

/* SDPA takes one mask, so transformers folds the others into the bias. */
static tensor *masked_bias(graph *g, const attention_inputs *in)
{
    if (!in->mask && in->bidirectional)
        return in->bias;
    int64_t length = dim(in->query, 2);
    tensor *mask =
        in->mask ? in->mask : kernel(g, "mask", FIXED(1, 1, length, length), BOOL, NULL, NULL);
    shape size = in->mask ? with_width(in->query->l.size, length) : in->bias->l.size;
    tensor *masked = masked_fill(g, expand(g, in->bias, size), mask);
    if (in->bias->l.stride[3] != 1) /* torch.where keeps the heads innermost */
        masked->l.stride[3] = in->bias->l.stride[3];
    return masked;
}

static tensor *sdpa_attention(graph *g, const attention_inputs *in)
{
    attention_inputs passed = *in;
    if (in->mask || dim(in->key, -1) > 256 || g->spec->attention == ATTENTION_SDPA_EFFICIENT) {
        passed.key = repeat_heads(g, in->key, dim(in->query, 1));
        passed.value = repeat_heads(g, in->value, dim(in->query, 1));
    }
    if (in->bias) {
        passed.bias = masked_bias(g, in);
        passed.mask = NULL;
    }
    tensor *result = contiguous(g, transpose(g, scaled_dot_product(g, &passed), 1, 2));
    keep(g, passed.key);
    keep(g, passed.value);
    keep(g, passed.bias);
    return result;
}

/* flash-attn takes [B, T, H, D] in 16 bits. With padding it takes the tokens that are present,
 * and memory has to allow for a batch in which nearly all are. */
static tensor *flash_attention(graph *g, const attention_inputs *in)
{
    tensor *given[3] = {in->query, in->key, in->value};
    tensor *passed[3];
    for (int i = 0; i < 3; i++) {
        given[i] = transpose(g, given[i], 1, 2);
        passed[i] = given[i] =
            in->query->type == F32 ? cast(g, given[i], g->spec->half_type) : given[i];
    }
    if (dim(passed[2], -1) < dim(passed[0], -1)) /* it takes only values as wide as the keys */
        passed[2] = given[2] = pad(g, given[2], -1, dim(passed[0], -1));
    tensor *indices = NULL;
    if (in->mask) {
        launch(g, OP_POINTWISE, I64)->waits = true;
        reads(g, in->mask);
        indices = makes(g, "indices", in->mask->l, I64);
        for (int i = 1; i <= 3; i++) /* key, value, query */
            passed[i % 3] = gather_rows(g, contiguous(g, given[i % 3]), indices);
    }
    attention_inputs packed = {.window = in->window, .bidirectional = in->bidirectional};
    packed.query = transpose(g, passed[0], 1, 2);
    packed.key = transpose(g, passed[1], 1, 2);
    packed.value = transpose(g, passed[2], 1, 2);
    tensor *result = transpose(g, fused_attention(g, OP_FLASH, &packed), 1, 2);
    if (indices)
        result = scatter_rows(g, result, indices);
    for (int i = 0; i < 3; i++) {
        keep(g, given[i]);
        keep(g, passed[i]);
    }
    return slice(g, result, -1, dim(in->value, -1));
}

attended attend(graph *g, const model *m, const attention_inputs *in, tensor *sinks)
{
    attention_inputs passed = *in;
    passed.dropout = m->attention_dropout;
    if (g->spec->attention == ATTENTION_EAGER)
        return eager_attention(g, m, &passed, sinks);
    bool flash = g->spec->attention == ATTENTION_FLASH;
    return (attended){.output = (flash ? flash_attention : sdpa_attention)(g, &passed)};
}
