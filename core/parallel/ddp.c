/* DistributedDataParallel, with its defaults: gradients are copied into buckets of their own. */
#include "parallel/strategy.h"

#define BUCKET_BYTES (25 * MIB)
#define BROADCAST_BYTES (250 * MIB)

static void close_bucket(graph *g, int64_t *bytes)
{
    hold_forever(g, "DDP bucket", *bytes, ROLE_GRADIENT);
    *bytes = 0;
}

/* The weights go out from the first rank in flattened copies of one type, two at a time. */
typedef struct {
    int64_t bytes[DTYPES], tensors[DTYPES];
    int32_t in_flight[2];
} broadcast;

static void send(graph *g, broadcast *b, dtype type)
{
    if (!b->tensors[type])
        return;
    keep_storage(g, b->in_flight[0]);
    b->in_flight[0] = b->in_flight[1];
    b->in_flight[1] =
        b->tensors[type] > 1 ? hold_bytes(g, "broadcast", b->bytes[type], ROLE_WEIGHT) : NO_STORAGE;
    b->bytes[type] = b->tensors[type] = 0;
}

static void add_weight(graph *g, void *state, const parameter *one)
{
    broadcast *b = state;
    const program_tensor *stored = &g->program->tensors[one->value.storage];
    dtype type = stored->type;
    b->bytes[type] = size_add(b->bytes[type], stored->bytes.fixed);
    b->tensors[type]++;
    if (b->bytes[type] >= BROADCAST_BYTES)
        send(g, b, type);
}

/* Buckets do not end where layers do, so folded layers' parameters are gone through for each. */
static void for_every_parameter(graph *g, void (*each)(graph *, void *, const parameter *),
                                void *state)
{
    for (const parameter *first = g->parameters, *end = NULL; first; first = end) {
        int64_t runs = module_runs(g->program, first->module);
        for (int64_t run = 0; run < runs; run++)
            for (end = first; end && module_runs(g->program, end->module) == runs; end = end->next)
                each(g, state, end);
    }
}

static void add_gradient(graph *g, void *bucket, const parameter *one)
{
    int64_t *bytes = bucket;
    *bytes = size_add(*bytes, one->value.needs_grad ? bytes_of(&one->value) : 0);
    if (*bytes >= BUCKET_BYTES)
        close_bucket(g, bytes);
}

static void set_up(graph *g, parallel *p)
{
    if (p->ranks == 1)
        return;
    broadcast weights = {.in_flight = {NO_STORAGE, NO_STORAGE}};
    for_every_parameter(g, add_weight, &weights);
    for (dtype type = 0; type < DTYPES; type++)
        send(g, &weights, type);
    keep_storage(g, weights.in_flight[0]);
    int64_t bytes = 0;
    for_every_parameter(g, add_gradient, &bytes);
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

const strategy ddp_strategy = {.load = set_up, .step = reduce_and_step};
