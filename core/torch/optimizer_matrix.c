#include "torch/optimizer_matrix.h"

/* A parameter or its gradient, for its traffic; its memory is counted elsewhere. */
static tensor stand_in(const trained_tensor *t)
{
    return (tensor){.l = contiguous_layout(t->size), .storage = NO_STORAGE, .type = t->type};
}

static tensor *upcast(graph *g, const char *name, tensor *t)
{
    return t->type == F32 ? t : pointwise(g, name, F32, t, NULL);
}

tensor *adafactor_update(graph *g, const trained_tensor *t, const tensor *last)
{
    tensor weight = stand_in(t);
    weight.base = &weight;
    int64_t count = element_count(&t->size);
    bool factored = t->size.rank >= 2;

    tensor *grad = upcast(g, "fp32 gradient", &weight);
    if (factored) {
        add_state(g, "exp_avg_sq_row", count / dim(&weight, -1), F32);
        add_state(g, "exp_avg_sq_col", count / dim(&weight, -2), F32);
    } else {
        add_state(g, "exp_avg_sq", count, F32);
    }
    tensor *wide = upcast(g, "fp32 weight", &weight);
    keep_forever(g, kernel(g, "RMS", SCALAR, F32, wide, NULL));
    tensor *squares = pointwise(g, "add", F32, pointwise(g, "pow", F32, grad, NULL), NULL);
    keep(g, last);
    kernel(g, "mean", SCALAR, F32, squares, factored ? squares : NULL);
    tensor *update = kernel(g, "update", t->size, F32, NULL, NULL);
    keep(g, squares);
    for (int i = 0; i < 3; i++) /* by the gradient, the clipping and the rate */
        in_place(g, update, i ? NULL : grad);
    in_place(g, wide, pointwise(g, "neg", F32, update, NULL));
    if (wide != &weight)
        in_place(g, &weight, wide);
    keep(g, grad);
    keep(g, update);
    return update;
}

static tensor *muon_matmul(graph *g, const tensor *a, const tensor *b, const int64_t dims[DIMS])
{
    program_op *op = launch(g, OP_MATMUL, BF16);
    op->phase = PHASE_OPTIMIZER; /* also inside backward, so that MFU leaves it out */
    set_dims(g, op, dims, DIMS);
    reads(g, a);
    reads(g, b);
    return makes(g, "Newton-Schulz", contiguous_layout(FIXED(dims[DIM_M], dims[DIM_N])), BF16);
}

void muon_update(graph *g, const trained_tensor *t)
{
    enum { ITERATIONS = 5 };
    tensor weight = stand_in(t);
    weight.base = &weight;
    int64_t narrow = min64(dim(&weight, -2), dim(&weight, -1));
    int64_t wide = max64(dim(&weight, -2), dim(&weight, -1));

    add_state(g, "momentum_buffer", element_count(&t->size), t->type);
    int64_t matrices = t->size.rank == 3 ? dim(&weight, 0) : 1; /* one at a time is in memory */
    weight.l = contiguous_layout(FIXED(narrow, wide));
    in_place(g, &weight, &weight);
    tensor *update = pointwise(g, "lerp", t->type, &weight, &weight);
    tensor *x = t->type == BF16 ? update : pointwise(g, "cast", BF16, update, NULL);
    in_place(g, x, x);
    tensor *gram = NULL;
    tensor *polynomial = NULL;
    for (int i = 0; i < ITERATIONS; i++) {
        /* Each name holds its old tensor until its new one is made. */
        tensor *old = gram;
        gram = muon_matmul(g, x, x, (const int64_t[]){matrices, narrow, narrow, wide});
        keep(g, old);
        old = polynomial;
        polynomial =
            muon_matmul(g, gram, gram, (const int64_t[]){matrices, narrow, narrow, narrow});
        keep(g, old);
        x = muon_matmul(g, polynomial, x, (const int64_t[]){matrices, narrow, wide, narrow});
    }
    keep(g, gram);
    keep(g, update);
    in_place(g, &weight, NULL);
    in_place(g, &weight, x);
}
