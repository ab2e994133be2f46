/* Activations follow TRL's and torchtune's OffloadActivations; the optimizer, torchao's. */
#include "torch/offload.h"

static trace_op *launch_transfer(graph *g, bool overlapped)
{
    trace_op *op = launch(g, OP_TRANSFER, U8);
    op->overlap = overlapped;
    return op;
}

void transfer(graph *g, int64_t bytes, bool overlapped)
{
    launch_transfer(g, overlapped)->traffic.fixed = bytes;
}

void update_where_offloaded(graph *g, const trained_tensor *list, int32_t count)
{
    if (g->job->offload == OFFLOAD_NONE) {
        update_tensors(g, list, count);
        return;
    }
    int64_t bytes = 0;
    for (const trained_tensor *t = list; t < list + count; t++)
        bytes = size_add(bytes, size_mul(element_count(&t->size), dtype_bytes(t->type)));
    transfer(g, bytes, false);
    g->place = ON_HOST;
    hold_forever(g, "weights", bytes, ROLE_WEIGHT);
    hold_forever(g, "gradients", bytes, ROLE_GRADIENT);
    update_tensors(g, list, count);
    g->place = ON_DEVICE;
    transfer(g, bytes, false);
}

/* A view of the same shape, of a copy of the storage. */
static tensor *copy_to(graph *g, tensor *t, tensor_place place, const char *name)
{
    launch_transfer(g, true);
    keep(g, t);
    g->place = place;
    tensor *copy = with_role(g, makes(g, name, t->base->l, t->type), ROLE_ACTIVATION);
    g->place = ON_DEVICE;
    return copy;
}

tensor *pack_saved(graph *g, tensor *t)
{
    enum { SMALLEST_BYTES = 1024 };
    bool in_head = g->logit_width != 0; /* whose backward pass comes at once */
    if (!g->job->activation_offload || g->recomputing || in_head || t->is_parameter ||
        t->base->is_parameter || t->storage == NO_STORAGE || bytes_of(t) < SMALLEST_BYTES ||
        g->trace->tensors[t->storage].dies == NEVER)
        return t;
    if (!t->base->on_host) {
        t->base->on_host = copy_to(g, t, ON_HOST, "offloaded");
        /* The latest few stay on the GPU while their copies run. */
        keep(g, g->in_flight[g->offloaded % COUNT(g->in_flight)]);
        g->in_flight[g->offloaded++ % COUNT(g->in_flight)] = t;
    }
    tensor *packed = view_of(g, t->base->on_host, t->l);
    packed->needs_grad = t->needs_grad;
    return packed;
}

tensor *unpack_saved(graph *g, tensor *t)
{
    if (!t || t->storage == NO_STORAGE || g->trace->tensors[t->storage].place != ON_HOST ||
        t->is_parameter || t->base->is_parameter)
        return t;
    tensor *back = view_of(g, copy_to(g, t, ON_DEVICE, "reloaded"), t->l);
    back->needs_grad = t->needs_grad;
    return back;
}
