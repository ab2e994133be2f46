/* Facts from torchao 0.11's dtypes/nf4tensor.py. */
#include "layers/nf4.h"

#include "layers/quantized.h"
#include "torch/autograd.h"
#include "torch/ops.h"

/* Each half of the codes becomes int64 indices, then values, and then scaled ones. */
static tensor *original_weight(graph *g, const tensor *weight)
{
    enum { WEIGHTS_PER_SCALE = 64 };
    shape half = FIXED(element_count(&weight->l.size) / 2);
    tensor *indices[2];
    tensor *values[2];
    tensor *scaled[2];
    for (int i = 0; i < 2; i++)
        indices[i] = pointwise(g, "cast", I64, kernel(g, "codes", half, U8, weight, NULL), NULL);
    for (int i = 0; i < 2; i++)
        values[i] = pointwise(g, "index", weight->type, indices[i], NULL);
    tensor *scales =
        kernel(g, "scales", FIXED(2 * half.dim[0] / WEIGHTS_PER_SCALE), weight->type, NULL, NULL);
    for (int i = 0; i < 2; i++)
        scaled[i] = pointwise(g, "mul", weight->type, values[i],
                              kernel(g, "scales", half, weight->type, scales, NULL));
    tensor *matrix =
        kernel(g, "dequantized weight", matrix_of(weight), weight->type, scaled[0], scaled[1]);
    KEEP_ALL(g, indices[0], indices[1], values[0], values[1], scales);
    return matrix;
}

static void nf4_backward(graph *g, node *n, tensor *grad, tensor *grads[MAX_EDGES])
{
    const tensor *weight = n->context;
    tensor *matrix = original_weight(g, weight);
    grads[0] = rows_matmul(g, contiguous(g, grad), matrix, dim(weight, -1), grad->type);
}

tensor *nf4_linear(graph *g, tensor *x, tensor *weight, tensor *bias)
{
    node *n = record(g, nf4_backward, x, NULL, NULL);
    tensor *result =
        output(n, rows_matmul(g, x, original_weight(g, weight), dim(weight, -2), x->type));
    if (n)
        n->context = weight;
    save(g, n, 0, weight);
    return bias ? add(g, result, bias) : result;
}
