/* Facts from liger_kernel 0.8: ops/rms_norm.py, rope.py, swiglu.py and geglu.py. */
#include "layers/fused.h"

#include "torch/autograd.h"
#include "torch/ops.h"

/* A kernel's result that is written over `t`, so a view of it to autograd. */
static tensor *written_over(graph *g, tensor *t, const tensor *other)
{
    in_place(g, t, other);
    return view_of(g, t, t->l);
}

static void norm_backward(graph *g, node *n, tensor *grad, tensor *grads[MAX_EDGES])
{
    enum { MULTIPROCESSORS = 132 }; /* each has a row of partial sums; this many on an H100 */
    bool overwrites = n->axis[0];
    grad = contiguous(g, grad);
    tensor *partial = with_role(
        g, allocate(g, "partial sums", FIXED(MULTIPROCESSORS, dim(grad, -1)), F32), ROLE_SCRATCH);
    grads[0] = overwrites ? written_over(g, grad, n->saved[0])
                          : pointwise(g, "gradient", grad->type, grad, n->saved[0]);
    if (n->input[1])
        grads[1] = kernel(g, "gradient", n->input[1]->l.size, n->input[1]->type, partial, NULL);
    keep(g, partial);
}

tensor *fused_rms_norm(graph *g, tensor *x, tensor *weight, bool in_place_backward)
{
    x = contiguous(g, x);
    node *n = record(g, norm_backward, x, weight, NULL);
    tensor *result = kernel(g, "rms_norm", x->l.size, x->type, x, weight);
    tensor *scales = makes(g, "rstd", contiguous_layout(with_width(x->l.size, 1)), F32);
    save(g, n, 0, x);
    save(g, n, 1, weight);
    save(g, n, 2, scales);
    /* Where a norm follows its branch, the residual shares its gradient. */
    if (n)
        n->axis[0] = in_place_backward;
    return output(n, result);
}

static tensor *rotate_in_place(graph *g, tensor *x, const tensor *cos)
{
    tensor *by_token = contiguous(g, transpose(g, x, 1, 2));
    return transpose(g, written_over(g, by_token, cos), 1, 2);
}

static void rotation_backward(graph *g, node *n, tensor *grad, tensor *grads[MAX_EDGES])
{
    grads[0] = rotate_in_place(g, grad, n->saved[0]);
}

tensor *fused_rotation(graph *g, tensor *x, tensor *cos, tensor *sin)
{
    node *n = record(g, rotation_backward, x, NULL, NULL);
    bool recording = g->grad_enabled;
    g->grad_enabled = false;
    tensor *result = rotate_in_place(g, x, cos);
    g->grad_enabled = recording;
    save(g, n, 0, cos);
    save(g, n, 1, sin);
    return output(n, result);
}

/* Each gradient is written over the input that it is of. */
static void gate_backward(graph *g, node *n, tensor *grad, tensor *grads[MAX_EDGES])
{
    launch(g, OP_POINTWISE, grad->type);
    reads(g, grad);
    for (int i = 0; i < 2; i++) {
        reads(g, n->saved[i]);
        reads(g, n->saved[i]); /* the write */
        grads[i] = view_of(g, n->saved[i], n->saved[i]->l);
    }
}

tensor *fused_gate(graph *g, tensor *gate, tensor *up)
{
    gate = contiguous(g, gate);
    up = contiguous(g, up);
    node *n = record(g, gate_backward, gate, up, NULL);
    tensor *result = pointwise(g, "gated activation", gate->type, gate, up);
    save(g, n, 0, gate);
    save(g, n, 1, up);
    return output(n, result);
}
