#include "sim/optimizer.h"

#include "sim/parameters.h"

/* Below these sizes, state stays in full precision and in ordinary memory. */
enum { SMALLEST_QUANTIZED = 4096, SMALLEST_PAGED = 100000 };
enum { BITSANDBYTES_BLOCK = 256, TORCHAO_BLOCK = 128 };

static const char *const moments[] = {"exp_avg", "exp_avg_sq"};

static int64_t add_state(graph *g, const char *name, int64_t count, dtype type, bool paged)
{
    tensor *state = with_role(g, allocate(g, name, FIXED(count), type), ROLE_STATE);
    keep_forever(g, state);
    g->trace->tensors[state->storage].place = paged && count >= SMALLEST_PAGED ? PAGED : ON_DEVICE;
    trace_inventory *sums = &g->trace->inventory;
    sums->state_bytes = size_add(sums->state_bytes, bytes_of(state));
    return bytes_of(state);
}

/* Each of these makes a parameter's state, and returns its size. */

static int64_t torch_adamw_state(graph *g, const tensor *weight, int64_t count)
{
    if (g->job->optimizer == OPTIMIZER_ADAMW) /* only the fused kind counts on the device */
        keep_forever(g, allocate(g, "step", SCALAR, F32));
    int64_t first = add_state(g, moments[0], count, weight->type, false);
    return size_add(first, add_state(g, moments[1], count, weight->type, false));
}

static int64_t bitsandbytes_state(graph *g, int64_t count)
{
    int kind = g->job->optimizer;
    bool paged = kind != OPTIMIZER_ADAMW_8BIT;
    bool narrow = kind != OPTIMIZER_PAGED_ADAMW && count >= SMALLEST_QUANTIZED;
    int64_t bytes = 0;
    for (int i = 0; i < 2; i++)
        bytes = size_add(bytes, add_state(g, moments[i], count, narrow ? U8 : F32, paged));
    for (int i = 0; i < 2 && narrow; i++)
        bytes = size_add(bytes,
                         add_state(g, "absmax", ceil_div(count, BITSANDBYTES_BLOCK), F32, false));
    return bytes;
}

static int64_t torchao_state(graph *g, const tensor *weight, int64_t count)
{
    if (count < SMALLEST_QUANTIZED || count % TORCHAO_BLOCK != 0)
        return torch_adamw_state(g, weight, count);
    int64_t bytes = 0;
    for (int i = 0; i < 2; i++) {
        bytes += add_state(g, moments[i], count / 2, U8, false);
        bytes += add_state(g, "scale", count / TORCHAO_BLOCK, F32, false);
        bytes += add_state(g, "code book", 16, F32, false);
    }
    return bytes;
}

static int64_t make_state(graph *g, const tensor *weight)
{
    int64_t count = element_count(&weight->l.size);
    switch (g->job->optimizer) {
    case OPTIMIZER_ADAMW:
    case OPTIMIZER_ADAMW_FOREACH:
        return torch_adamw_state(g, weight, count);
    case OPTIMIZER_ADAMW_4BIT:
        return torchao_state(g, weight, count);
    case OPTIMIZER_SGD:
        return add_state(g, "momentum_buffer", count, weight->type, false);
    default:
        return bitsandbytes_state(g, count);
    }
}

static trace_op *update_kernel(graph *g, int64_t weight_bytes, int weight_passes,
                               int64_t state_bytes, int state_passes)
{
    trace_op *op = launch(g, OP_POINTWISE, F32);
    op->traffic.fixed =
        size_add(size_mul(weight_bytes, weight_passes), size_mul(state_bytes, state_passes));
    return op;
}

/* Eight kernels over lists. The fifth, a square root, makes a temporary for every parameter. */
static void foreach_adamw(graph *g)
{
    static const int passes[] = {2, 3, 2, 3, 1, 2, 2, 4}; /* reads and writes of each element */
    enum { SQUARE_ROOT = 4 };
    int32_t first_root = g->trace->tensor_count;
    for (size_t i = 0; i < COUNT(passes); i++) {
        update_kernel(g, g->trace->inventory.gradient_bytes, passes[i], 0, 0);
        for (const parameter *p = g->parameters; p && i == SQUARE_ROOT; p = p->next) {
            g->module = p->module;
            if (p->value.grad != NO_STORAGE)
                makes(g, "foreach_sqrt", p->value.l, p->value.type);
        }
    }
    for (int32_t root = first_root; root < g->trace->tensor_count; root++)
        keep_storage(g, root);
}

void optimizer_step(graph *g)
{
    int kind = g->job->optimizer;
    bool one_by_one =
        kind != OPTIMIZER_ADAMW && kind != OPTIMIZER_ADAMW_FOREACH && kind != OPTIMIZER_SGD;
    if (kind == OPTIMIZER_ADAMW_8BIT || kind == OPTIMIZER_PAGED_ADAMW_8BIT)
        for (int i = 0; i < 2; i++)
            add_state(g, "code book", 256, F32, false);

    for (const parameter *p = g->parameters; p; p = p->next) {
        if (p->value.grad == NO_STORAGE)
            continue;
        g->trace->inventory.gradient_bytes =
            size_add(g->trace->inventory.gradient_bytes, bytes_of(&p->value));
        g->module = p->module;
        int64_t state_bytes = make_state(g, &p->value);
        if (one_by_one) /* bitsandbytes synchronizes after each parameter */
            update_kernel(g, bytes_of(&p->value), 3, state_bytes, 2)->waits =
                kind != OPTIMIZER_ADAMW_4BIT;
    }
    g->module = NO_MODULE;
    const trace_inventory *sums = &g->trace->inventory;
    if (kind == OPTIMIZER_ADAMW_FOREACH)
        foreach_adamw(g);
    else if (kind == OPTIMIZER_SGD)
        update_kernel(g, sums->gradient_bytes, 3, sums->state_bytes, 5);
    else if (kind == OPTIMIZER_ADAMW)
        update_kernel(g, sums->gradient_bytes, 3, sums->state_bytes, 2);

    for (parameter *p = g->parameters; p; p = p->next) {
        keep_storage(g, p->value.grad);
        p->value.grad = NO_STORAGE;
    }
}
