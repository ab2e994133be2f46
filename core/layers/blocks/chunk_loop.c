/* For each chunk, from a state S of [keys' width, values' width] that starts as zeros:
 *
 *     new = values - decayed_keys @ S
 *     result = queries @ S + scores @ new
 *     S = S * decay + keys.T @ new
 *
 * The first S needs no gradient, and the last is dropped with all that it saved. */
#include "layers/blocks/chunk_loop.h"

#include "torch/autograd.h"

typedef struct {
    int64_t heads, chunks, rows, key_width, value_width; /* `heads` is over the batch */
    dtype type;                                          /* of the matmuls */
} loop_sizes;

static void matmuls(graph *g, const loop_sizes *s, int64_t count, int64_t inner)
{
    if (count <= 0)
        return;
    const int64_t dims[DIMS] = {size_mul(s->heads, count), s->rows, s->value_width, inner};
    program_op *op = launch(g, OP_MATMUL, s->type);
    set_dims(g, op, dims, DIM_GROUPS);
    /* In PyTorch's trace a matmul comes with casts, views and sums: about so many calls in all. */
    int64_t calls = g->autocast ? 6 : 4;
    op->extra_launches = (uint16_t)min64(size_mul(count, calls) - 1, UINT16_MAX);
    int64_t each = size_add(size_mul(inner, s->rows + s->value_width), s->rows * s->value_width);
    op->traffic.per_sample = size_mul(op->dim[DIM_GROUPS], size_mul(each, dtype_bytes(s->type)));
}

/* Each chunk's gradient is put into zeros the size of all chunks, and added to the sum so far. */
static void gradients_by_chunk(graph *g, node *n, tensor *grads[MAX_EDGES], int first)
{
    enum { PASSES = 4 };
    const loop_sizes *s = n->context;
    for (int i = first; i < MAX_EDGES; i++) {
        if (!n->input[i])
            continue;
        grads[i] = kernel(g, "gradient", n->input[i]->l.size, F32, NULL, NULL);
        scaled_size *traffic = &current_op(g)->traffic;
        traffic->per_sample = size_mul(traffic->per_sample, 1 + PASSES * (s->chunks - 1));
    }
}

static void loop_backward(graph *g, node *n, tensor *grad, tensor *grads[MAX_EDGES])
{
    const loop_sizes *s = n->context;
    gradients_by_chunk(g, n, grads, 0);
    if (grads[0] && s->chunks > 1)
        kernel(g, "gradient", grads[0]->l.size, F32, grad, NULL); /* the next chunk's zeros */
    matmuls(g, s, 6 * s->chunks - 4, s->key_width);
    matmuls(g, s, 2 * s->chunks, s->rows);
}

/* A node has three inputs at most, so two more nodes stand for the rest. */
static void more_inputs_backward(graph *g, node *n, tensor *grad, tensor *grads[MAX_EDGES])
{
    grads[0] = n->input[0] ? grad : NULL;
    gradients_by_chunk(g, n, grads, 1);
}

static tensor *with_inputs(graph *g, const loop_sizes *s, tensor *result, tensor *a, tensor *b)
{
    node *n = record(g, more_inputs_backward, result, a, b);
    if (n)
        n->context = s;
    return output(n, view_of(g, result, result->l));
}

/* Under autocast each matmul saves its own copies of its operands. Otherwise they are views of
 * the inputs, apart from S and `new`. */
static void save_operands(graph *g, node *n, const loop_sizes *s, const chunk_inputs *in)
{
    int64_t state = s->key_width * s->value_width;
    int64_t fresh = s->rows * s->value_width;
    int64_t wide = size_mul(s->chunks, state + fresh);
    if (g->autocast) {
        int64_t each = 2 * state + fresh + s->rows * s->rows;
        int64_t narrow = size_add(size_mul(s->chunks, each),
                                  size_mul(s->chunks - 1, 3 * s->rows * s->key_width + fresh));
        save(g, n, 0,
             kernel(g, "chunks' operands", BATCHED(s->heads, narrow), s->type, in->queries,
                    in->keys));
        wide = in->decay->needs_grad ? size_mul(s->chunks - 1, state) : 0;
    } else {
        tensor *whole[] = {in->decayed_keys, in->queries, in->keys};
        for (int i = 0; i < 3 && s->chunks > 1; i++)
            save(g, n, i, whole[i]);
        save(g, n, 3, in->scores);
    }
    if (wide)
        save(g, n, 4, kernel(g, "chunks' states", BATCHED(s->heads, wide), F32, in->values, NULL));
}

tensor *chunk_loop(graph *g, const chunk_inputs *in)
{
    loop_sizes *s = graph_alloc(g, g->passing, sizeof *s);
    *s = (loop_sizes){.heads = dim(in->values, 0) * dim(in->values, 1),
                      .chunks = dim(in->values, 2),
                      .rows = dim(in->values, 3),
                      .key_width = dim(in->keys, 4),
                      .value_width = dim(in->values, 4),
                      .type = g->autocast ? g->spec->half_type : F32};
    tensor *result = kernel(g, "delta rule", in->values->l.size, F32, in->values, in->scores);
    node *n = record(g, loop_backward, in->decayed_keys, in->values, in->scores);
    if (n) {
        n->context = s;
        save_operands(g, n, s, in);
    }
    matmuls(g, s, 3 * s->chunks, s->key_width);
    matmuls(g, s, s->chunks, s->rows);
    /* The last update of S holds the old one, both terms, their sum and the chunk's own tensors. */
    int64_t row_bytes = g->autocast ? 2 * s->key_width + 8 * s->value_width : 4 * s->value_width;
    tensor *own = allocate(g, "last chunk", BATCHED(s->heads, s->rows, row_bytes), U8);
    shape state = BATCHED(s->heads, s->key_width, s->value_width);
    tensor *decayed = allocate(g, "state", state, F32);
    tensor *update = allocate(g, "state", state, s->type);
    tensor *old = allocate(g, "state", state, F32);
    kernel(g, "state", state, F32, decayed, update);
    keep(g, old);
    keep(g, own);
    keep(g, result);
    result = with_inputs(g, s, output(n, result), in->queries, NULL);
    return s->chunks > 1 ? with_inputs(g, s, result, in->keys, in->decay) : result;
}
