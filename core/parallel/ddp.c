/* DistributedDataParallel, with its defaults: gradients are copied into buckets of their own. */
#include "parallel/strategy.h"

#define BUCKET_BYTES (25 * MIB)

static void close_bucket(graph *g, int64_t *bytes)
{
    hold_forever(g, "DDP bucket", *bytes, ROLE_GRADIENT);
    *bytes = 0;
}

/* Buckets do not end where layers do, so folded layers' parameters are gone through for each. */
static void allocate_buckets(graph *g, parallel *p)
{
    int64_t bytes = 0;
    for (const parameter *first = g->parameters, *end = NULL; first && p->ranks > 1; first = end) {
        int64_t runs = module_runs(g->program, first->module);
        for (int64_t run = 0; run < runs; run++) {
            for (end = first; end && module_runs(g->program, end->module) == runs;
                 end = end->next) {
                bytes = size_add(bytes, end->value.needs_grad ? bytes_of(&end->value) : 0);
                if (bytes >= BUCKET_BYTES)
                    close_bucket(g, &bytes);
            }
        }
    }
    if (bytes)
        close_bucket(g, &bytes);
}

/* Under no_sync, only the last micro-step reduces, behind its own backward pass. */
static void reduce_and_step(graph *g, parallel *p)
{
    int64_t bytes = g->program->inventory.gradient_bytes;
    g->phase = PHASE_BACKWARD;
    if (p->ranks > 1)
        launch(g, OP_POINTWISE, F32)->traffic.fixed = size_mul(bytes, 4); /* there and back */
    collective(g, OP_ALL_REDUCE, bytes - min64(bytes, BUCKET_BYTES), 1);
    collective(g, OP_ALL_REDUCE, min64(bytes, BUCKET_BYTES), 0);
    g->phase = PHASE_OPTIMIZER;
    optimizer_step(g);
}

const strategy ddp_strategy = {.load = allocate_buckets, .step = reduce_and_step};
