#include "parallel/zero.h"

gradient_bucket begin_zero(graph *g, parallel *p)
{
    size_t count = 1;
    FOR_UNITS (u, p) {
        require_unfolded(g, u->module);
        FOR_MEMBERS (m, u)
            count++;
    }
    return (gradient_bucket){.capacity = (int32_t)count,
                             .members = graph_alloc(g, &g->lasting, count * sizeof(member *))};
}

void update_masters(graph *g, int64_t elements)
{
    g->place = offloads_optimizer(g) ? ON_HOST : ON_DEVICE;
    update_tensors(g, &(trained_tensor){NO_MODULE, FIXED(elements), F32, false}, 1);
    g->place = ON_DEVICE;
}

int32_t hold_beside(graph *g, const char *name, int64_t bytes)
{
    return hold_on_stream(g, name, bytes, ROLE_GRADIENT, side_stream(g, STREAM_REDUCE));
}
