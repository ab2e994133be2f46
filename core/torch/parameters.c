#include "torch/parameters.h"

#include <stdlib.h>
#include <string.h>

#include "layers/quantized.h"
#include "torch/selection.h"

static dtype stored_type(const graph *g, parameter_kind kind)
{
    static const dtype adapter_types[] = {
        [ADAPTER_FP32] = F32, [ADAPTER_BF16] = BF16, [ADAPTER_FP16] = F16};
    if (kind == PARAMETER_ADAPTER)
        return adapter_types[g->job->adapter_precision];
    if (kind == PARAMETER_4BIT_BIAS)
        return four_bit_compute_type(g);
    return kind == PARAMETER_BUFFER ? F32 : g->weight_type;
}

static parameter *append(graph *g, int32_t module, const char *name, shape size,
                         parameter_kind kind, bool trained)
{
    parameter *p = graph_alloc(g, &g->lasting, sizeof *p);
    *p = (parameter){.name = name, .module = module, .kind = kind};
    p->value = (tensor){.l = contiguous_layout(size),
                        .base = &p->value,
                        .storage = NO_STORAGE,
                        .grad = NO_STORAGE,
                        .type = stored_type(g, kind),
                        .needs_grad = trained,
                        .is_leaf = trained,
                        .is_parameter = true};
    *g->parameters_end = p;
    g->parameters_end = &p->next;
    return p;
}

tensor *declare(graph *g, int32_t module, const char *name, shape size, parameter_kind kind)
{
    bool trained = kind == (job_has_adapters(g->job) ? PARAMETER_ADAPTER : PARAMETER_PLAIN) &&
                   !is_frozen(g, module);
    parameter *p = append(g, module, name, size, kind, trained);
    if (kind == PARAMETER_ADAPTER || kind == PARAMETER_BUFFER || !is_trained_whole(g, module))
        return &p->value;
    if (kind != PARAMETER_PLAIN)
        graph_fail(g, refuse(g->err, "--train-modules names a quantized layer, which cannot be "
                                     "trained; leave it to --lora-targets"));
    parameter *copy = append(g, module, name, size, kind, true);
    copy->original = p;
    return &copy->value;
}

tensor *tied_to(graph *g, int32_t module, tensor *weight)
{
    parameter *shared = parameter_of(weight);
    shared = shared->original ? shared->original : shared;
    if (!is_trained_whole(g, module))
        return &shared->value;
    parameter *copy = append(g, module, shared->name, weight->l.size, shared->kind, true);
    copy->original = shared;
    return &copy->value;
}

void stack_parameters(parameter *first, int64_t count)
{
    for (parameter *p = first; p; p = p->next) {
        shape size = p->value.l.size;
        for (int i = size.rank++; i > 0; i--)
            size.dim[i] = size.dim[i - 1];
        size.dim[0] = count;
        p->value.l = contiguous_layout(size);
    }
}

void leave_unquantized(graph *g, parameter *weight)
{
    for (parameter *p = weight; p && p->module == weight->module; p = p->next) {
        if (p->kind == PARAMETER_QUANTIZED || p->kind == PARAMETER_4BIT_BIAS) {
            p->kind = PARAMETER_PLAIN;
            p->value.type = g->weight_type;
        }
    }
}

static void place(graph *g, parameter *p)
{
    g->module = p->module;
    /* Weights that stand for several are read and quantized one at a time. */
    shape size = p->kind == PARAMETER_QUANTIZED ? matrix_of(&p->value) : p->value.l.size;
    tensor *stored = allocate(g, p->name, size, p->value.type);
    keep(g, &p->value); /* an earlier copy, in another type */
    with_role(g, stored, p->kind == PARAMETER_BUFFER ? ROLE_TEMPORARY : ROLE_WEIGHT);
    p->value.storage = stored->storage;
}

/* Given a device map, as a quantized load is, transformers warms the allocator up with one block
 * the size of the weights, and then fills it. */
static void reserve_for_weights(graph *g)
{
    int64_t bytes = 0;
    for (const parameter *p = g->parameters; p; p = p->next) {
        if (p->kind == PARAMETER_QUANTIZED)
            bytes = size_add(bytes, packed_bytes(g, &p->value));
        else if (p->kind != PARAMETER_ADAPTER)
            bytes = size_add(bytes, bytes_of(&p->value));
    }
    allocate(g, "allocator warm-up", FIXED(bytes), U8);
}

static int depth_of(const trace *t, int32_t module)
{
    int depth = 0;
    for (; module != NO_MODULE; module = t->modules[module].parent)
        depth++;
    return depth;
}

typedef struct {
    const trace *trace;
    parameter *parameter;
} load_entry;

/* By dotted name, with numbers in their own order. */
static int by_name(const void *first, const void *second)
{
    const load_entry *entries[2] = {first, second};
    const trace_module *modules = entries[0]->trace->modules;
    int32_t a = entries[0]->parameter->module;
    int32_t b = entries[1]->parameter->module;
    if (a == b)
        return strcmp(entries[0]->parameter->name, entries[1]->parameter->name);
    int deeper = depth_of(entries[0]->trace, a) - depth_of(entries[0]->trace, b);
    for (int i = 0; i < abs(deeper); i++)
        *(deeper > 0 ? &a : &b) = modules[deeper > 0 ? a : b].parent;
    while (modules[a].parent != modules[b].parent) {
        a = modules[a].parent;
        b = modules[b].parent;
    }
    if (a == b)
        return deeper;
    return modules[a].name ? strcmp(modules[a].name, modules[b].name)
                           : modules[a].index - modules[b].index;
}

/* A quantized model goes to the device as its checkpoint is read, which is in order of name. */
static void load_quantized(graph *g)
{
    size_t count = 0;
    for (const parameter *p = g->parameters; p; p = p->next)
        count++;
    load_entry *order = graph_alloc(g, g->passing, count * sizeof *order);
    count = 0;
    for (parameter *p = g->parameters; p; p = p->next)
        if (p->kind != PARAMETER_ADAPTER)
            order[count++] = (load_entry){g->trace, p};
    qsort(order, count, sizeof *order, by_name);

    reserve_for_weights(g);
    for (size_t i = 0; i < count; i++) {
        parameter *p = order[i].parameter;
        g->module = p->module;
        if (p->stored) {
            load_as_stored(g, &p->value);
            continue;
        }
        place(g, p);
        if (p->kind == PARAMETER_QUANTIZED)
            quantize(g, &p->value);
    }
}

static void count(graph *g, const parameter *p)
{
    trace_inventory *sums = &g->trace->inventory;
    int64_t elements = element_count(&p->value.l.size);
    bool quantized = p->kind == PARAMETER_QUANTIZED;
    int64_t bytes = quantized ? packed_bytes(g, &p->value) : bytes_of(&p->value);
    sums->parameters = size_add(sums->parameters, elements);
    sums->idle_parameters = size_add(sums->idle_parameters, p->idle);
    sums->weight_bytes = size_add(sums->weight_bytes, bytes);
    if (quantized)
        sums->quantized_parameters = size_add(sums->quantized_parameters, elements);
    if (p->value.needs_grad) {
        sums->trainable_parameters = size_add(sums->trainable_parameters, elements);
        sums->trainable_bytes = size_add(sums->trainable_bytes, bytes);
    }
}

void load_parameters(graph *g)
{
    bool quantized = g->job->quant != QUANT_NONE;
    for (const parameter *p = g->parameters; p; p = p->next)
        quantized |= p->stored != NULL;
    if (quantized)
        load_quantized(g);
    for (parameter *p = g->parameters; p && !quantized; p = p->next)
        if (p->kind != PARAMETER_ADAPTER)
            place(g, p);
    for (parameter *p = g->parameters; p && quantized && g->job->kbit_upcast; p = p->next) {
        if (p->kind == PARAMETER_PLAIN && p->value.type != F32) {
            p->value.type = F32;
            place(g, p);
        }
    }
    for (parameter *p = g->parameters; p; p = p->next) {
        if (p->kind == PARAMETER_ADAPTER)
            place(g, p);
        keep_forever(g, &p->value);
        if (p->kind != PARAMETER_BUFFER)
            count(g, p);
    }
    trace_inventory *sums = &g->trace->inventory;
    sums->weight_bytes = size_add(sums->weight_bytes, sums->scale_bytes);
    g->module = NO_MODULE;
}
