#include "torch/autocast.h"

#include "torch/autograd.h"

tensor *cast(graph *g, tensor *x, dtype type)
{
    if (x->type == type)
        return x;
    node *n = record(g, pass_through, x, NULL, NULL);
    return output(n, pointwise(g, "cast", type, x, NULL));
}

tensor *cast_contiguous(graph *g, tensor *x, dtype type)
{
    if (x->type == type)
        return x;
    node *n = record(g, pass_through, x, NULL, NULL);
    return output(n, kernel(g, "cast", x->l.size, type, x, NULL));
}

void enter_autocast(graph *g)
{
    g->autocast = g->spec->autocast;
}

void leave_autocast(graph *g)
{
    g->autocast = false;
    for (; g->cached_casts; g->cached_casts = g->cached_casts->next) {
        tensor *leaf = g->cached_casts->item;
        keep(g, leaf->cached);
        leaf->cached = NULL;
    }
}

tensor *autocast_half(graph *g, tensor *t)
{
    if (!t || !g->autocast)
        return t;
    if (t->type != F32 || !t->is_leaf)
        return cast(g, t, g->spec->half_type);
    /* Copies of trainable fp32 weights are cached until autocast ends. */
    if (!t->cached) {
        t->cached = cast(g, t, g->spec->half_type);
        push_tensor(g, &g->cached_casts, t);
    }
    return t->cached;
}

tensor *autocast_float(graph *g, tensor *t)
{
    return t && g->autocast ? cast(g, t, F32) : t;
}
