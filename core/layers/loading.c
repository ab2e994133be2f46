#include "layers/loading.h"

#include <stdlib.h>
#include <string.h>

#include "layers/quantized.h"
#include "torch/selection.h"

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
static void reserve_for_weights(graph *g, const parameter *first)
{
    int64_t bytes = 0;
    for (const parameter *p = first; p; p = p->next) {
        if (p->kind == PARAMETER_QUANTIZED)
            tally(g, p->module, &bytes, packed_bytes(g, &p->value));
        else if (p->kind != PARAMETER_ADAPTER)
            tally(g, p->module, &bytes, bytes_of(&p->value));
    }
    allocate(g, "allocator warm-up", FIXED(bytes), U8);
}

static int depth_of(const program *prog, int32_t module)
{
    int depth = 0;
    for (; module != NO_MODULE; module = prog->modules[module].parent)
        depth++;
    return depth;
}

typedef struct {
    const program *program;
    parameter *parameter;
} load_entry;

/* By dotted name, with numbers in their own order. */
static int by_name(const void *first, const void *second)
{
    const load_entry *entries[2] = {first, second};
    const program_module *modules = entries[0]->program->modules;
    int32_t a = entries[0]->parameter->module;
    int32_t b = entries[1]->parameter->module;
    if (a == b)
        return strcmp(entries[0]->parameter->name, entries[1]->parameter->name);
    int deeper = depth_of(entries[0]->program, a) - depth_of(entries[0]->program, b);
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
static void load_quantized(graph *g, parameter *first)
{
    size_t count = 0;
    for (const parameter *p = first; p; p = p->next)
        count++;
    load_entry *order = graph_alloc(g, g->passing, count * sizeof *order);
    count = 0;
    for (parameter *p = first; p; p = p->next)
        if (p->kind != PARAMETER_ADAPTER)
            order[count++] = (load_entry){g->program, p};
    qsort(order, count, sizeof *order, by_name);

    reserve_for_weights(g, first);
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
    program_inventory *sums = &g->program->inventory;
    int64_t elements = element_count(&p->value.l.size);
    bool quantized = p->kind == PARAMETER_QUANTIZED;
    int64_t bytes = quantized ? packed_bytes(g, &p->value) : bytes_of(&p->value);
    tally(g, p->module, &sums->parameters, elements);
    tally(g, p->module, &sums->idle_parameters, p->idle);
    tally(g, p->module, &sums->weight_bytes, bytes);
    if (quantized)
        tally(g, p->module, &sums->quantized_parameters, elements);
    if (p->value.needs_grad) {
        tally(g, p->module, &sums->trainable_parameters, elements);
        tally(g, p->module, &sums->trainable_bytes, bytes);
    }
}

bool is_quantized_model(const graph *g, const parameter *first)
{
    bool quantized = g->spec->quant.kind != QUANT_NONE;
    for (const parameter *p = first; p; p = p->next)
        quantized |= p->stored != NULL;
    return quantized;
}

void place_weights(graph *g, parameter *first)
{
    int64_t earlier_scales = g->program->inventory.scale_bytes;
    bool quantized = is_quantized_model(g, first);
    if (quantized)
        load_quantized(g, first);
    for (parameter *p = first; p && !quantized; p = p->next)
        if (p->kind != PARAMETER_ADAPTER)
            place(g, p);
    program_inventory *sums = &g->program->inventory;
    sums->weight_bytes = size_add(sums->weight_bytes, sums->scale_bytes - earlier_scales);
}

static unsigned classes_of(const graph *g, const parameter *p)
{
    bool in_layer = layer_of(g->program, p->module) != NO_MODULE;
    const char *name = p->module == NO_MODULE ? NULL : g->program->modules[p->module].name;
    unsigned classes = p->value.needs_grad ? TRAINED_WEIGHTS : FROZEN_WEIGHTS;
    if (name && strstr(name, "norm"))
        classes |= NORM_WEIGHTS;
    else if (name && (p->use == USE_EMBEDDING || (!in_layer && strcmp(name, "lm_head") == 0)))
        classes |= EMBEDDING_WEIGHTS;
    else if (name && strcmp(name, "gate") == 0)
        classes |= ROUTER_WEIGHTS;
    else
        classes |= OTHER_WEIGHTS;
    return classes;
}

void cast_weights(graph *g, parameter *first, unsigned classes, dtype type)
{
    for (parameter *p = first; p; p = p->next) {
        if (p->kind != PARAMETER_PLAIN || p->value.type == type || !(classes_of(g, p) & classes))
            continue;
        p->value.type = type;
        if (p->value.storage != NO_STORAGE)
            place(g, p);
    }
}

void add_adapters(graph *g, parameter *first)
{
    for (parameter *p = first; p; p = p->next) {
        if (p->kind == PARAMETER_ADAPTER)
            place(g, p);
        keep_forever(g, &p->value);
        if (p->kind != PARAMETER_BUFFER)
            count(g, p);
    }
    g->module = NO_MODULE;
}
