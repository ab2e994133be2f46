/* Activations follow TRL's and torchtune's OffloadActivations. */
#include "torch/offload.h"

#include "torch/selection.h"

static program_op *launch_transfer(graph *g, bool overlapped)
{
    program_op *op = launch(g, OP_TRANSFER, U8);
    op->overlap = overlapped;
    return op;
}

void transfer(graph *g, int64_t bytes, bool overlapped)
{
    launch_transfer(g, overlapped)->traffic.fixed = bytes;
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

static bool is_in_flight(const graph *g, const tensor *t)
{
    for (size_t i = 0; i < COUNT(g->in_flight); i++)
        if (g->in_flight[i] && g->in_flight[i]->storage == t->storage)
            return true;
    return false;
}

static void land(graph *g, size_t save)
{
    keep(g, g->in_flight[save % COUNT(g->in_flight)]);
    g->in_flight[save % COUNT(g->in_flight)] = NULL;
}

static bool is_hooked(const graph *g)
{
    return !g->recomputing || (g->spec->reentrant && g->spec->library.offloads_in_backward);
}

void count_save(graph *g)
{
    if (is_hooked(g))
        land(g, ++g->saves);
}

static bool is_offloaded(const graph *g, const tensor *t)
{
    enum { SMALLEST_BYTES = 1024 };
    return !t->base->resident && !t->is_parameter && !t->base->is_parameter &&
           t->storage != NO_STORAGE && bytes_of(t) >= SMALLEST_BYTES &&
           g->program->tensors[t->storage].dies != NEVER;
}

/* TRL's has a contiguous copy made first, and leaves alone a storage that it is copying already. */
tensor *pack_saved(graph *g, tensor *t)
{
    const behaviours *library = &g->spec->library;
    bool in_head = g->logit_width != 0; /* whose backward pass comes at once */
    if (!g->spec->activation_offload || !is_hooked(g) || (in_head && library->own_models))
        return t;
    bool by_trl = !library->own_models && library->offloads_on_stream;
    t->base->resident |= by_trl && is_in_flight(g, t);
    bool needs_grad = t->needs_grad;
    bool moves = is_offloaded(g, t);
    if (moves && by_trl && !is_contiguous(&t->l) && bytes_of(t) <= bytes_of(t->base))
        t = kernel(g, "clone", t->l.size, t->type, t, NULL);
    t->needs_grad = needs_grad;
    count_save(g);
    if (in_head || !moves)
        return t;
    tensor *packed = view_of(g, copy_to(g, t, ON_HOST, "offloaded"), t->l);
    packed->needs_grad = needs_grad;
    if (library->offloads_on_stream)
        g->in_flight[g->saves % COUNT(g->in_flight)] = t;
    return packed;
}

tensor *unpack_saved(graph *g, tensor *t)
{
    if (!t || t->storage == NO_STORAGE || g->program->tensors[t->storage].place != ON_HOST ||
        t->is_parameter || t->base->is_parameter)
        return t;
    finish_offloading(g);
    g->reloads++;
    int32_t outer = g->module;
    /* A reentrant checkpoint's node is outside its layer. */
    if (layer_of(g->program, outer) == NO_MODULE)
        g->module = g->program->tensors[t->storage].module;
    tensor *back = view_of(g, copy_to(g, t, ON_DEVICE, "reloaded"), t->l);
    g->module = outer;
    back->needs_grad = t->needs_grad;
    return back;
}

void finish_offloading(graph *g)
{
    for (size_t i = 0; i < COUNT(g->in_flight); i++) {
        if (g->in_flight[i])
            require_unfolded(g, g->program->tensors[g->in_flight[i]->storage].module);
        keep(g, g->in_flight[i]);
        g->in_flight[i] = NULL;
    }
}

void hand_over_reloaded(graph *g, tensor *const saved[], int count)
{
    for (int i = 0; i < count && g->spec->library.offloads_on_stream; i++)
        if (saved[i])
            push_tensor(g, &g->newly_reloaded, saved[i]);
    if (g->in_nested_backward) /* only a node of the outer graph lets go */
        return;
    for (; g->reloaded; g->reloaded = g->reloaded->next)
        keep(g, g->reloaded->item);
    g->reloaded = g->newly_reloaded;
    g->newly_reloaded = NULL;
}
