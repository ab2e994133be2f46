#include "torch/fold.h"

#include "parallel/parallel.h"
#include "torch/parameters.h"

enum { LONGEST_PERIOD = 8 }; /* of layers that alternate */

typedef struct {
    int32_t module;
    parameter *parameters; /* its first */
} layer;

static layer *list_layers(graph *g, const model *m, int32_t list)
{
    const trace *t = g->trace;
    layer *layers = graph_alloc(g, &g->lasting, (size_t)m->layers * sizeof *layers);
    parameter *p = g->parameters;
    for (int32_t module = list; module < t->module_count; module++) {
        if (t->modules[module].parent != list)
            continue;
        while (p->next && p->module < module)
            p = p->next;
        layers[t->modules[module].index] = (layer){module, p};
    }
    return layers;
}

/* Neither may be the last layer, as each ends where the next begins. */
static bool alike(const model *m, const layer *layers, int64_t a, int64_t b)
{
    int32_t distance = layers[b].module - layers[a].module;
    if (m->kinds[a] != m->kinds[b] || m->routed[a] != m->routed[b] ||
        layers[b + 1].module - layers[a + 1].module != distance)
        return false;
    const parameter *p = layers[a].parameters;
    const parameter *q = layers[b].parameters;
    for (; p != layers[a + 1].parameters && q != layers[b + 1].parameters; p = p->next, q = q->next)
        if (p->module + distance != q->module || p->kind != q->kind || p->stored != q->stored ||
            p->value.type != q->value.type || p->value.needs_grad != q->value.needs_grad ||
            !same_dims(&p->value.l.size, &q->value.l.size))
            return false;
    return p == layers[a + 1].parameters && q == layers[b + 1].parameters;
}

/* These carry something from layer to layer that is not in the trace. */
static bool forbids_folding(const graph *g)
{
    const job *j = g->job;
    return g->fold.failed || j->activation_offload || j->optimizer_in_backward ||
           job_keeps_whole_gradients(j) || (job_uses_fsdp(j) && !j->reshard);
}

/* Of a run of like periods, the first is left as it is, because gradients may end there; then come
 * the twin, the template, and its copies. The last layer always runs. */
void choose_fold(graph *g, const model *m)
{
    if (!g->fold.list || forbids_folding(g))
        return;
    const layer *layers = list_layers(g, m, g->fold.list);
    int64_t last = m->layers - 1 - parallel_unlike_layers(g);
    for (int64_t period = 1; period <= LONGEST_PERIOD; period++) {
        int64_t start = last - period;
        while (start > 0 && alike(m, layers, start - 1, start - 1 + period))
            start--;
        int64_t template = start + 1 + period;
        int64_t copies = (last - template) / period - 1;
        if (copies * period <= g->fold.end_layer - g->fold.first_layer)
            continue;
        const layer *first = &layers[template];
        g->fold.first_layer = template + period;
        g->fold.end_layer = g->fold.first_layer + copies * period;
        g->fold.modules =
            (folded_modules){first->module, first[period].module - first->module, (int32_t)copies};
        g->fold.template = first->parameters;
        g->fold.first_copy = first[period].parameters;
        if (copies * period > m->layers / 2)
            return;
    }
}

void reach_folded_parameters(graph *g)
{
    trace_inventory *sums = &g->trace->inventory;
    const parameter *from = g->fold.template;
    for (parameter *p = g->fold.first_copy; p && is_copy(g->fold.modules, p->module); p = p->next) {
        if (from->value.reached && !p->value.reached)
            sums->gradient_bytes = size_add(sums->gradient_bytes, bytes_of(&p->value));
        p->value.reached = from->value.reached;
        from = from->next;
    }
}

static void copy_gradients(graph *g, const unfolding *u)
{
    parameter *to = g->fold.first_copy;
    for (int32_t copy = 1; copy <= u->modules.copies; copy++)
        for (const parameter *from = g->fold.template; from != g->fold.first_copy;
             from = from->next, to = to->next)
            if (to->value.grad == NO_STORAGE && from->value.grad != NO_STORAGE)
                to->value.grad = unfolded_tensor(u, from->value.grad, copy);
}

void unfold_pass(graph *g, int32_t first_op)
{
    if (!g->fold.modules.copies)
        return;
    unfolding u;
    unfold_result result = unfold(g->trace, first_op, g->fold.modules, &u);
    if (result == UNFOLD_NO_MEMORY)
        graph_fail(g, out_of_memory(g->err));
    g->fold.failed = result == UNFOLD_IRREGULAR;
    if (g->fold.failed)
        graph_fail(g, TRAINFIT_OK);

    copy_gradients(g, &u);
    for (parameter *p = g->parameters; p; p = p->next)
        if (p->value.grad != NO_STORAGE && !is_copy(g->fold.modules, p->module))
            p->value.grad = unfolded_tensor(&u, p->value.grad, 0);
    parallel_unfold(g, &u);
}
