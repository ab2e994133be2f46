/* DistributedDataParallel, with its defaults: gradients are copied into buckets of their own. */
#include "parallel/parallel.h"

#define BUCKET_BYTES (25 * MIB)

static void allocate_buckets(graph *g, parallel *p)
{
    int64_t bytes = 0;
    for (const parameter *one = g->parameters; one && p->ranks > 1; one = one->next) {
        bytes = size_add(bytes, one->value.needs_grad ? bytes_of(&one->value) : 0);
        if (bytes >= BUCKET_BYTES || (bytes && !one->next)) {
            hold_forever(g, "DDP bucket", bytes, ROLE_GRADIENT);
            bytes = 0;
        }
    }
}

/* Under no_sync, only the last micro-step reduces, behind its own backward pass. */
static void reduce_and_step(graph *g, parallel *p)
{
    int64_t bytes = g->trace->inventory.gradient_bytes;
    g->phase = PHASE_BACKWARD;
    if (p->ranks > 1)
        launch(g, OP_POINTWISE, F32)->traffic.fixed = size_mul(bytes, 4); /* there and back */
    collective(g, OP_ALL_REDUCE, bytes - min64(bytes, BUCKET_BYTES), 1);
    collective(g, OP_ALL_REDUCE, min64(bytes, BUCKET_BYTES), 0);
    g->phase = PHASE_OPTIMIZER;
    optimizer_step(g);
}

const strategy ddp_strategy = {.load = allocate_buckets, .step = reduce_and_step};
