#include "program/trace.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/strings.h"

static void *with_room(void *items, int32_t count, int32_t *capacity, size_t item_size)
{
    return count < *capacity ? items : grow_array(items, capacity, item_size);
}

int32_t first_born(const trace *t, int32_t op)
{
    int32_t low = 0;
    for (int32_t high = t->tensor_count; low < high;) {
        int32_t middle = low + (high - low) / 2;
        if (t->tensors[middle].born < op)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

segment segment_at(const trace *t, int32_t op, int32_t end)
{
    for (int32_t i = 0; i < t->repeated_count; i++) {
        if (t->repeated[i].op == op && op < end)
            return t->repeated[i];
        if (t->repeated[i].op > op && t->repeated[i].op < end)
            end = t->repeated[i].op;
    }
    int32_t tensor = first_born(t, op);
    return (segment){op, end - op, tensor, first_born(t, end) - tensor, .runs = 1};
}

trace_op *trace_add_op(trace *t)
{
    trace_op *ops = with_room(t->ops, t->op_count, &t->op_capacity, sizeof *ops);
    if (!ops)
        return NULL;
    t->ops = ops;
    return &ops[t->op_count++];
}

trace_tensor *trace_add_tensor(trace *t)
{
    trace_tensor *all = with_room(t->tensors, t->tensor_count, &t->tensor_capacity, sizeof *all);
    if (!all)
        return NULL;
    t->tensors = all;
    return &all[t->tensor_count++];
}

trace_module *trace_add_module(trace *t)
{
    trace_module *all = with_room(t->modules, t->module_count, &t->module_capacity, sizeof *all);
    if (!all)
        return NULL;
    t->modules = all;
    return &all[t->module_count++];
}

void trace_module_path(const trace *t, int32_t module, char *path, size_t size)
{
    enum { DEEPEST = 32 };
    int32_t chain[DEEPEST];
    int depth = 0;
    for (; module != NO_MODULE && depth < DEEPEST; module = t->modules[module].parent)
        chain[depth++] = module;

    path[0] = '\0';
    while (depth-- > 0) {
        const trace_module *m = &t->modules[chain[depth]];
        char index[16];
        if (!m->name)
            snprintf(index, sizeof index, "%d", m->index);
        append_item(path, size, ".", m->name ? m->name : index);
    }
}

static scaled_size multiplied(scaled_size size, int64_t factor, bool fixed)
{
    return fixed ? (scaled_size){size_at(size, factor), 0}
                 : (scaled_size){size.fixed, size_mul(size.per_sample, factor)};
}

void multiply_batch(trace *t, int32_t first_op, int64_t factor, bool fixed)
{
    if (factor == 1 && !fixed)
        return;
    for (trace_op *op = t->ops + first_op; op < t->ops + t->op_count; op++) {
        op->traffic = multiplied(op->traffic, factor, fixed);
        if (op->batch_dim != DIMS)
            op->dim[op->batch_dim] = size_mul(op->dim[op->batch_dim], factor);
        op->batch_dim = fixed ? DIMS : op->batch_dim;
    }
    for (int32_t i = t->tensor_count - 1; i >= 0 && t->tensors[i].born >= first_op; i--)
        t->tensors[i].bytes = multiplied(t->tensors[i].bytes, factor, fixed);
}

void trace_free(trace *t)
{
    free(t->ops);
    free(t->tensors);
    free(t->modules);
    free(t->repeated);
    *t = (trace){0};
}
