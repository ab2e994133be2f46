#include "parallel/module_order.h"

trace record_trace(graph *g, const entry *log)
{
    trace t = {0};
    for (const entry *e = log; e; e = e->next) {
        t.step_count += e->fetches;
        t.use_count += e->fetches ? e->run.count : 0;
    }
    t.uses = graph_alloc(g, &g->lasting, ((size_t)t.use_count + 1) * sizeof *t.uses);
    t.first_use = graph_alloc(g, &g->lasting, ((size_t)t.step_count + 1) * sizeof *t.first_use);
    t.traversed = graph_alloc(g, &g->lasting, ((size_t)t.step_count + 1) * sizeof *t.traversed);
    int32_t step = 0;
    int32_t count = 0;
    for (const entry *e = log; e; e = e->next) {
        if (!e->fetches)
            continue;
        int64_t traversed = t.traversed[step];
        FOR_RUN (m, e->run) {
            t.uses[count++] = (use){m, step, NO_USE, false};
            traversed = size_add(traversed, m->elements);
            m->next_use = NO_USE;
        }
        t.first_use[++step] = count;
        t.traversed[step] = traversed;
    }
    for (use *one = t.uses + count; one-- > t.uses;) {
        one->next_use = one->member->next_use;
        one->member->next_use = one->step;
    }
    return t;
}
