#include "layers/quantized.h"

#include "torch/autograd.h"
#include "torch/ops.h"
#include "torch/parameters.h"

enum { WEIGHTS_PER_SCALE = 64, SCALES_PER_SCALE = 256 };

static const stored_quantization *stored_as(const tensor *weight)
{
    return ((const parameter *)weight)->stored;
}

static int64_t matrix_count(const tensor *weight)
{
    return weight->l.size.rank == 3 ? dim(weight, 0) : 1;
}

int64_t packed_bytes(const graph *g, const tensor *weight)
{
    int64_t elements = element_count(&weight->l.size);
    if (stored_as(weight))
        return size_mul(ceil_div(elements, 8), stored_as(weight)->bits);
    return g->spec->quant.kind == QUANT_4BIT ? ceil_div(elements, 2) : elements;
}

static int64_t scale_count(const tensor *weight)
{
    return ceil_div(size_mul(dim(weight, -2), dim(weight, -1)), WEIGHTS_PER_SCALE);
}

static void keep_as_scales(graph *g, tensor *t)
{
    keep_forever(g, with_role(g, t, ROLE_WEIGHT));
    tally(g, g->module, &g->program->inventory.scale_bytes, bytes_of(t));
}

/* Double quantization stores the scales in 8 bits, around their mean. */
static void quantize_scales(graph *g, const tensor *scales)
{
    int64_t matrices = dim(scales, 0);
    int64_t count = dim(scales, 1);
    keep_as_scales(g, allocate(g, "scale offset", FIXED(matrices), F32));
    tensor *centred = pointwise(g, "sub", F32, scales, NULL);
    keep_as_scales(g,
                   allocate(g, "scales", FIXED(matrices, ceil_div(count, SCALES_PER_SCALE)), F32));
    keep_as_scales(g, kernel(g, "scales", scales->l.size, U8, centred, NULL));
    keep_as_scales(g, allocate(g, "code book", FIXED(matrices, 256), F32));
    keep(g, scales);
}

void quantize(graph *g, tensor *weight)
{
    bool four = g->spec->quant.kind == QUANT_4BIT;
    int64_t matrices = matrix_count(weight);
    tensor *scales =
        allocate(g, "scales", FIXED(matrices, four ? scale_count(weight) : dim(weight, -2)), F32);
    tensor *codes = kernel(g, "weight", FIXED(packed_bytes(g, weight)), U8, weight, NULL);
    if (four)
        keep_as_scales(g, allocate(g, "code book", FIXED(matrices, 16), F32));
    if (four && g->spec->quant.double_quant)
        quantize_scales(g, scales);
    else
        keep_as_scales(g, scales);
    keep(g, weight);
    weight->base = with_role(g, codes, ROLE_WEIGHT);
    weight->storage = codes->storage;
}

void load_as_stored(graph *g, tensor *weight)
{
    const stored_quantization *s = stored_as(weight);
    weight->base =
        with_role(g, allocate(g, "weight", FIXED(packed_bytes(g, weight)), U8), ROLE_WEIGHT);
    weight->storage = weight->base->storage;

    int64_t matrices = matrix_count(weight);
    shape blocks = FIXED(matrices, s->rows ? ceil_div(dim(weight, -2), s->rows) : 1,
                         s->columns ? ceil_div(dim(weight, -1), s->columns) : 1);
    bool grouped = s->format == STORED_AWQ || s->format == STORED_GPTQ;
    dtype wide = grouped ? F16 : F32;
    keep_as_scales(g, allocate(g, "scales", blocks, s->byte_scales ? U8 : wide));
    if (grouped)
        keep_as_scales(
            g, allocate(g, "zero points", FIXED(ceil_div(element_count(&blocks), 8), s->bits), U8));
    if (s->format == STORED_GPTQ)
        keep_as_scales(g,
                       allocate(g, "group of each input", FIXED(matrices, dim(weight, -1)), I32));
    if (s->input_scale)
        keep_as_scales(g, allocate(g, "input scale", FIXED(matrices), F32));
}

/* Of several matrices one is in memory at a time, and all of them are written and read back. */
static tensor *dequantize(graph *g, const tensor *weight, const tensor *scales, dtype type)
{
    launch(g, OP_DEQUANTIZE, type);
    reads(g, weight);
    reads(g, scales);
    tensor *matrix = makes(g, "dequantized weight", contiguous_layout(matrix_of(weight)), type);
    scaled_size *traffic = &current_op(g)->traffic;
    traffic->fixed =
        size_add(traffic->fixed, size_mul(bytes_of(matrix), 2 * (matrix_count(weight) - 1)));
    return matrix;
}

static tensor *scratch(graph *g, tensor *t)
{
    return with_role(g, t, ROLE_SCRATCH);
}

static tensor *expand_scales(graph *g, const tensor *weight)
{
    return kernel(g, "scales", FIXED(scale_count(weight)), F32, NULL, NULL);
}

tensor *dequantized_weight(graph *g, const tensor *weight, dtype type)
{
    bool nested = g->spec->quant.double_quant && !stored_as(weight);
    tensor *scales = nested ? expand_scales(g, weight) : NULL;
    if (scales)
        in_place(g, scales, NULL);
    return cast(g, dequantize(g, weight, scales, weight->type), type);
}

static void four_bit_backward(graph *g, node *n, tensor *grad, tensor *grads[MAX_EDGES])
{
    const tensor *weight = n->context;
    tensor *matrix = dequantized_weight(g, weight, grad->type);
    grad = contiguous(g, grad);
    grads[0] = rows_matmul(g, grad, matrix, dim(weight, -1), grad->type);
}

/* The weight is dequantized for each matmul, and saved for none. */
static tensor *four_bit_linear(graph *g, tensor *input, tensor *weight, tensor *bias)
{
    dtype compute = g->spec->quant.compute_type;
    tensor *x = cast(g, input, compute);
    node *n = record(g, four_bit_backward, x, NULL, NULL);
    if (n)
        n->context = weight;
    tensor *centred = g->spec->quant.double_quant ? scratch(g, expand_scales(g, weight)) : NULL;
    tensor *scales = centred ? scratch(g, pointwise(g, "scales", F32, centred, NULL)) : NULL;
    tensor *matrix = scratch(g, dequantize(g, weight, scales, compute));
    tensor *matmul = output(n, rows_matmul(g, x, matrix, dim(weight, -2), compute));
    reads(g, bias);
    keep(g, centred);
    keep(g, scales);
    tensor *result = cast(g, matmul, input->type);
    keep(g, x);
    return result;
}

static void eight_bit_backward(graph *g, node *n, tensor *grad, tensor *grads[MAX_EDGES])
{
    const tensor *weight = n->context;
    dtype type = n->input[0]->type;
    grad = contiguous(g, grad);
    tensor *matrix = dequantize(g, weight, NULL, type);
    in_place(g, matrix, kernel(g, "scales", FIXED(dim(weight, -2), 1), F32, NULL, NULL));
    tensor *rows = rows_matmul(g, grad, matrix, dim(weight, -1), type);
    grads[0] = view_of(g, rows, rows->l);
}

/* LLM.int8(): the input is quantized by rows, apart from a few outlier columns. Their matmul is
 * added at the end; their own size depends on the data and is left out. */
static tensor *eight_bit_linear(graph *g, tensor *x, tensor *weight, tensor *bias)
{
    node *n = record(g, eight_bit_backward, x, NULL, NULL);
    if (n) {
        n->context = weight;
        push_tensor(g, &g->pinned, x); /* on the context, out of a checkpoint's reach */
    }
    tensor *half = x->type == F16 ? x : pointwise(g, "cast", F16, x, NULL);
    tensor *row_scales = allocate(g, "row scales", with_width(x->l.size, 1), F32);
    tensor *codes = makes(g, "int8 input", x->l, U8);
    tensor *magnitudes = scratch(g, pointwise(g, "abs", F16, half, NULL));
    tensor *outliers = scratch(g, pointwise(g, "outliers", BOOL, magnitudes, NULL));
    launch(g, OP_POINTWISE, BOOL)->waits = true; /* are there any? */
    reads(g, outliers);
    in_place(g, codes, half);
    keep(g, outliers);

    tensor *sums = scratch(g, rows_matmul(g, codes, weight, dim(weight, -2), I32));
    tensor *scaled = scratch(g, pointwise(g, "dequantized matmul", F16, sums, bias));
    if (x->type != F16)
        scaled = scratch(g, pointwise(g, "cast", x->type, scaled, NULL));
    keep(g, sums);
    tensor *result = pointwise(g, "matmul", x->type, scaled, NULL);
    keep(g, codes);
    keep(g, row_scales);
    return output(n, result);
}

static void stored_backward(graph *g, node *n, tensor *grad, tensor *grads[MAX_EDGES])
{
    const tensor *weight = n->context;
    tensor *matrix = dequantize(g, weight, NULL, grad->type);
    grads[0] = rows_matmul(g, contiguous(g, grad), matrix, dim(weight, -1), grad->type);
}

/* These formats have many kernels. The one that all can train with dequantizes for each matmul. */
static tensor *stored_linear(graph *g, tensor *input, tensor *weight, tensor *bias)
{
    tensor *x = cast(g, input, g->spec->quant.compute_type);
    node *n = record(g, stored_backward, x, NULL, NULL);
    if (n)
        n->context = weight;
    tensor *matrix = dequantize(g, weight, NULL, x->type);
    tensor *matmul = output(n, rows_matmul(g, x, matrix, dim(weight, -2), x->type));
    reads(g, bias);
    return cast(g, matmul, input->type);
}

tensor *quantized_linear(graph *g, tensor *x, tensor *weight, tensor *bias)
{
    if (stored_as(weight))
        return stored_linear(g, x, weight, bias);
    return g->spec->quant.kind == QUANT_4BIT ? four_bit_linear(g, x, weight, bias)
                                             : eight_bit_linear(g, x, weight, bias);
}
