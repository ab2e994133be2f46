/* T5: an encoder, and a decoder that attends to it. Inputs and targets are equally long. */
#include "families/encoder.h"
#include "torch/autograd.h"
#include "torch/checkpoint.h"
#include "torch/ops.h"
#include "torch/parameters.h"

typedef struct {
    projections in;
    linear_layer o;
    norm_layer norm;
} attention_layer;

typedef struct {
    const model *model;
    int32_t module, mlp;
    attention_layer self, cross; /* the encoder's `cross` has no weights */
    linear_layer gate, up, down; /* nor has `gate`, if the MLP is not gated */
    norm_layer mlp_norm;
    tensor *const *source_mask; /* the encoder's padding mask, once it has run */
} t5_block;

typedef struct {
    int32_t module;
    int64_t count;
    t5_block *blocks;
    embedding_layer position_bias;
    norm_layer norm;
} stack;

typedef struct {
    const model *model;
    embedding_layer shared;
    stack encoder, decoder;
    linear_layer head;
    micro_batch batch;
    tensor **source_mask;
} t5;

enum { MASK, BIAS, SOURCE, SOURCE_BIAS }; /* a block's shared arguments */

static attention_layer new_attention(graph *g, int32_t parent, const char *name, const model *m)
{
    int64_t width = m->heads * m->head_dim;
    attention_layer a = {.in.module = add_module(g, parent, name)};
    a.in.q = new_linear(g, a.in.module, "q", m->hidden, width, false);
    a.in.k = new_linear(g, a.in.module, "k", m->hidden, width, false);
    a.in.v = new_linear(g, a.in.module, "v", m->hidden, width, false);
    a.o = new_linear(g, a.in.module, "o", width, m->hidden, false);
    a.norm = new_rms_norm(g, parent, "layer_norm", m->hidden, NORM_T5);
    return a;
}

static t5_block new_block(graph *g, int32_t module, const t5 *net, bool decodes)
{
    const model *m = net->model;
    t5_block b = {.model = m, .module = module, .source_mask = net->source_mask};
    int32_t list = add_module(g, module, "layer");
    b.self = new_attention(g, add_module(g, list, "0"), "SelfAttention", m);
    if (decodes)
        b.cross = new_attention(g, add_module(g, list, "1"), "EncDecAttention", m);
    int32_t last = add_module(g, list, decodes ? "2" : "1");
    b.mlp = add_module(g, last, "DenseReluDense");
    if (m->encoder.gated)
        b.gate = new_linear(g, b.mlp, "wi_0", m->hidden, m->inner, false);
    b.up = new_linear(g, b.mlp, m->encoder.gated ? "wi_1" : "wi", m->hidden, m->inner, false);
    b.down = new_linear(g, b.mlp, "wo", m->inner, m->hidden, false);
    /* transformers neither quantizes it nor loads it in fp16, where it overflows. */
    parameter_of(b.down.weight)->use = USE_OTHER;
    leave_unquantized(g, parameter_of(b.down.weight));
    if (b.down.weight->type == F16)
        b.down.weight->type = F32;
    b.mlp_norm = new_rms_norm(g, last, "layer_norm", m->hidden, NORM_T5);
    return b;
}

static stack new_stack(graph *g, const t5 *net, bool decodes)
{
    const model *m = net->model;
    stack s = {.module = add_module(g, NO_MODULE, decodes ? "decoder" : "encoder"),
               .count = decodes ? m->encoder.decoder_layers : m->layers};
    s.position_bias =
        new_embedding(g, s.module, "relative_attention_bias", m->encoder.buckets, m->heads, false);
    s.blocks = graph_alloc(g, &g->lasting, (size_t)s.count * sizeof *s.blocks);
    int32_t list = add_module(g, s.module, "block");
    for (int64_t i = 0; i < s.count; i++)
        s.blocks[i] = new_block(g, add_list_item(g, list, i), net, decodes);
    s.norm = new_rms_norm(g, s.module, "final_layer_norm", m->hidden, NORM_T5);
    return s;
}

/* Without a `source` it attends to `x` itself. */
static attended add_attention(graph *g, const attention_layer *a, attention_inputs in, tensor *x,
                              tensor *source)
{
    tensor *normed = normalize(g, &a->norm, x);
    scope s = enter(g, a->in.module, normed);
    attended result = attend_to(g, &a->in, &in, normed, source ? source : normed);
    tensor *projected = linear(g, &a->o, result.output);
    keep_projected(g, &in);
    result.output = add(g, x, dropout(g, projected, in.model->residual_dropout));
    keep(g, projected);
    leave(g, s, NULL);
    return result;
}

static tensor *add_mlp(graph *g, const t5_block *b, tensor *x)
{
    const model *m = b->model;
    tensor *normed = normalize(g, &b->mlp_norm, x);
    scope s = enter(g, b->mlp, normed);
    tensor *gates =
        activate(g, m->activation, linear(g, b->gate.weight ? &b->gate : &b->up, normed));
    tensor *values = b->gate.weight ? linear(g, &b->up, normed) : NULL;
    tensor *y = dropout(g, values ? mul(g, gates, values) : gates, m->residual_dropout);
    y = linear(g, &b->down, cast(g, y, b->down.weight->type));
    keep(g, values ? gates : NULL);
    keep(g, values);
    tensor *sum = add(g, x, dropout(g, leave(g, s, y), m->residual_dropout));
    keep(g, y);
    return sum;
}

static tensor *block_forward(graph *g, const layer_call *call, tensor *x)
{
    const t5_block *b = call->layer;
    tensor *source = call->shared[SOURCE];
    scope s = enter(g, b->module, x);
    attention_inputs in = {.model = b->model,
                           .mask = call->shared[MASK],
                           .bias = call->shared[BIAS],
                           .both_ways = !source};
    attended a = add_attention(g, &b->self, in, x, NULL);
    if (source) {
        const tensor *earlier = a.weights;
        in = (attention_inputs){.model = b->model,
                                .mask = *b->source_mask,
                                .bias = call->shared[SOURCE_BIAS],
                                .both_ways = true};
        a = add_attention(g, &b->cross, in, a.output, source);
        keep(g, earlier);
    }
    x = add_mlp(g, b, a.output);
    keep(g, a.weights);
    return leave(g, s, x);
}

/* [1, H, T, T], with the heads innermost. */
static tensor *position_bias(graph *g, const stack *s, int64_t length)
{
    tensor *distances = kernel(g, "distances", FIXED(length, length), I64, NULL, NULL);
    tensor *values = embed(g, &s->position_bias, pointwise(g, "buckets", I64, distances, NULL));
    keep(g, distances);
    return unsqueeze(g, transpose(g, transpose(g, values, 0, 2), 1, 2), 0);
}

static tensor *run_stack(graph *g, const t5 *net, const stack *s, tensor *tokens, tensor *source)
{
    const model *m = net->model;
    scope outer = enter(g, s->module, tokens);
    tensor *embeddings = embed_tokens(g, &net->shared, tokens);
    layer_call call = {.forward = block_forward, .shared[SOURCE] = source};
    call.shared[MASK] = source ? causal_mask(g, embeddings, NULL, 0)
                               : padding_mask(g, embeddings, net->batch.padding);
    *net->source_mask = source ? padding_mask(g, embeddings, net->batch.padding) : NULL;
    tensor *x = dropout(g, embeddings, m->embedding_dropout);
    call.shared[BIAS] = position_bias(g, s, dim(tokens, 1));
    if (source) { /* zeros, which checkpointing makes need a gradient */
        tensor *zeros = kernel(g, "zeros", call.shared[BIAS]->l.size,
                               g->autocast ? g->half_type : x->type, NULL, NULL);
        call.shared[SOURCE_BIAS] = g->job->checkpointing ? as_leaf(g, zeros) : zeros;
    }
    for (int64_t i = 0; i < s->count; i++) {
        call.layer = &s->blocks[i];
        x = call_layer(g, &call, x);
    }
    x = dropout(g, normalize(g, &s->norm, x), m->residual_dropout);
    keep(g, embeddings);
    keep(g, *net->source_mask);
    for (int i = 0; i < MAX_SHARED; i++)
        keep(g, call.shared[i]);
    return leave(g, outer, x);
}

static model_outputs t5_forward(graph *g, const void *self)
{
    const t5 *net = self;
    tensor *labels = net->batch.tokens;
    tensor *source = run_stack(g, net, &net->encoder, net->batch.tokens, NULL);
    tensor *last =
        run_stack(g, net, &net->decoder, pointwise(g, "shifted labels", I64, labels, NULL), source);
    tensor *x = net->model->encoder.scales_output ? mul_scalar(g, last) : last;
    g->logit_width = net->model->vocab;
    model_outputs outputs = classify(g, linear(g, &net->head, x), labels);
    if (g->job->keep_outputs) /* it is among them */
        push_tensor(g, &g->pinned, source);
    keep(g, source);
    keep(g, last);
    keep(g, x);
    return outputs;
}

static void add_inputs(graph *g, void *self)
{
    micro_batch *batch = &((t5 *)self)->batch;
    batch->tokens = new_input(g, "input_ids", g->job->seq, I64);
    if (g->job->padded)
        batch->padding = new_input(g, "attention_mask", g->job->seq, I64);
}

network new_t5(graph *g, const model *m)
{
    t5 *net = graph_alloc(g, &g->lasting, sizeof *net);
    net->model = m;
    net->source_mask = graph_alloc(g, &g->lasting, sizeof(tensor *));
    net->shared = new_embedding(g, NO_MODULE, "shared", m->vocab, m->hidden, false);
    net->encoder = new_stack(g, net, false);
    net->decoder = new_stack(g, net, true);
    net->head = new_head(g, m, &net->shared);
    return (network){.self = net, .add_inputs = add_inputs, .forward = t5_forward};
}
