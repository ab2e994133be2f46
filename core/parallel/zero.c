/* DeepSpeed's ZeRO in 16 bits, with contiguous gradients.
 * Facts from deepspeed 0.20: runtime/zero/stage_1_and_2.py, stage3.py and config.py. */
#include "parallel/strategy.h"
#include "torch/offload.h"

enum { MOST_SUB_GROUPS = 1000 };

typedef struct {
    int stage;
    bool offloaded;
    int64_t partition; /* this rank's trained elements */
    int64_t largest;   /* of one trained tensor */
    int width;         /* of a weight or a gradient */
    int32_t bucket, own_gradients, summed, prefetched;
    /* Stage 3 gathers module by module, so the root's two ends come and go apart. */
    unit front, back;
    unit *end;       /* of the layers that run, which come before any vision encoder's */
    unit *kept_from; /* the first layer that forward leaves gathered, for backward to use soon */
} zero;

static void split_root(graph *g, parallel *p, zero *z)
{
    z->front = z->back = (unit){.module = NO_MODULE, .gathered = NO_STORAGE};
    int32_t first_layer = p->count > 1 ? p->units[1].module : INT32_MAX;
    const parameter *head = NULL;
    for (const member *m = p->units->members; m; m = m->next) {
        if (m->parameter->module != NO_MODULE &&
            g->program->modules[m->parameter->module].never_runs)
            continue;
        bool early = m->parameter->module < first_layer;
        unit *end = early ? &z->front : &z->back;
        end->bytes = size_add(end->bytes, m->bytes);
        if (!early && m->parameter->value.l.size.rank == 2 &&
            m->parameter->kind != PARAMETER_ADAPTER)
            head = m->parameter;
    }
    if (!head && g->spec->task != TASK_REWARD) /* it is tied to the embedding */
        z->back.bytes = size_add(z->back.bytes, z->front.bytes);

    /* Until a layer is used again, every later one runs forward and backward. */
    int64_t distance = size_mul(2, z->back.bytes / z->width);
    z->end = p->units + p->count;
    while (z->end > p->units + 1 && g->program->modules[z->end[-1].module].never_runs)
        z->end--;
    z->kept_from = z->end;
    while (z->kept_from > p->units + 1 && distance < g->spec->zero.reuse) {
        distance = size_add(distance, size_mul(2, (--z->kept_from)->elements));
        require_unfolded(g, z->kept_from->module);
    }
}

static void hold_bucket(graph *g, zero *z)
{
    z->bucket =
        hold_bytes(g, "gradient bucket", size_mul(g->spec->zero.bucket, z->width), ROLE_GRADIENT);
}

static void load_partitions(graph *g, parallel *p)
{
    program_inventory *sums = &g->program->inventory;
    zero *z = p->own = graph_alloc(g, &g->lasting, sizeof *z);
    *z = (zero){.stage = (int)g->spec->sharding - SHARDING_ZERO1 + 1,
                .offloaded = g->spec->offload != OFFLOAD_NONE,
                .width = dtype_bytes(g->spec->weight_type),
                .bucket = NO_STORAGE,
                .own_gradients = NO_STORAGE,
                .summed = NO_STORAGE,
                .prefetched = NO_STORAGE};
    for (const parameter *one = g->parameters; one; one = one->next)
        if (one->value.needs_grad)
            z->largest = max64(z->largest, element_count(&one->value.l.size));
    z->partition = ceil_div(sums->trainable_parameters, p->ranks);
    int64_t partition_bytes = size_mul(z->partition, z->width);

    if (z->stage == 3) {
        split_root(g, p, z);
        unload_weights(g, p);
        /* transformers skips zero.Init for a quantized model. */
        if (g->spec->load_whole || sums->quantized_parameters)
            pass_whole_model(g, 1);
        for (const unit *u = p->units; u < p->units + p->count; u++) {
            g->module = u->module;
            hold_shard(g, "partition", ceil_div(u->bytes, p->ranks));
        }
        g->module = NO_MODULE;
        hold_bucket(g, z);
        g->program->tensors[z->bucket].dies = NEVER;
    }
    if (z->stage < 3 && z->offloaded)
        hold_forever(g, "gradient staging", size_mul(z->largest, z->width), ROLE_GRADIENT);
    g->place = z->offloaded ? ON_HOST : ON_DEVICE;
    add_state(g, "fp32 master", z->partition, F32);
    if (z->stage == 3 || z->offloaded)
        hold_forever(g, "gradient partition", partition_bytes, ROLE_GRADIENT);
    if (z->offloaded)
        hold_forever(g, "fp32 gradients", size_mul(z->partition, 4), ROLE_GRADIENT);
    g->place = ON_DEVICE;
    if (!z->offloaded && z->stage > 1)
        sums->local_gradient_bytes = partition_bytes;
}

static void fetch(graph *g, const parallel *p, unit *u)
{
    bool on_host = g->spec->offload == OFFLOAD_ALL;
    if (u->gathered != NO_STORAGE || !u->bytes || (p->ranks == 1 && !on_host))
        return;
    if (on_host)
        transfer(g, ceil_div(u->bytes, p->ranks), true);
    u->gathered = hold_on_stream(g, "gathered weights", u->bytes, ROLE_WEIGHT, STREAM_GATHER);
    collective(g, OP_ALL_GATHER, u->bytes, 1);
}

/* Each module fetches another bucket ahead, until max_live_parameters are gathered. */
static int64_t prefetched_bytes(const graph *g, const zero *z)
{
    return min64(size_mul(g->spec->zero.live, z->width), g->program->inventory.weight_bytes);
}

static void begin_pass(graph *g, parallel *p)
{
    zero *z = p->own;
    if (z->stage == 3 && !is_backward(g))
        fetch(g, p, &z->front);
    if (z->stage == 3 && z->prefetched == NO_STORAGE &&
        (p->ranks > 1 || g->spec->offload == OFFLOAD_ALL))
        z->prefetched = hold_on_stream(g, "prefetched weights", prefetched_bytes(g, z), ROLE_WEIGHT,
                                       STREAM_GATHER);
    if (z->stage < 3 && is_backward(g) && z->bucket == NO_STORAGE)
        hold_bucket(g, z);
    if (z->stage == 2 && is_backward(g) && !z->offloaded)
        z->own_gradients =
            hold_bytes(g, "gradient partition", size_mul(z->partition, z->width), ROLE_GRADIENT);
}

/* bitsandbytes puts a view of each 4-bit weight on its autograd node, which outlives the release.
 * Only reentrant checkpointing makes no such nodes. */
static bool graph_holds_weights(const graph *g)
{
    return g->program->inventory.quantized_parameters &&
           !(g->spec->checkpointing && g->spec->reentrant);
}

static void enter_layer(graph *g, parallel *p, unit *u)
{
    zero *z = p->own;
    if (z->stage < 3)
        return;
    release_storage(g, is_backward(g) ? &z->back.gathered : &z->front.gathered);
    if (is_backward(g) && graph_holds_weights(g) && u < z->kept_from && p->ranks > 1)
        collective(g, OP_ALL_GATHER, u->bytes, 1); /* DeepSpeed does not know of that view */
    fetch(g, p, u);
}

static void leave_layer(graph *g, parallel *p, unit *u)
{
    zero *z = p->own;
    if (z->stage < 3)
        return;
    if (g->phase != PHASE_FORWARD || (u < z->kept_from && !graph_holds_weights(g)))
        release_storage(g, &u->gathered);
    if (!is_backward(g) && u == z->end - 1)
        fetch(g, p, &z->back);
    if (is_backward(g) && !u->earlier && !has_adapters(g->spec))
        fetch(g, p, &z->front);
}

static void reduce_gradients(graph *g, const parallel *p, const zero *z, double overlap)
{
    int64_t bytes = g->program->inventory.gradient_bytes;
    launch(g, OP_POINTWISE, U8)->traffic.fixed = size_mul(bytes, 2); /* into the bucket */
    /* Stage 3 interleaves each bucket's partitions in a copy, as it does a tensor too large for
     * one. */
    int64_t at_once = size_mul(max64(z->largest, g->spec->zero.bucket), z->width);
    if (z->stage == 3 && p->ranks > 1)
        hold_on_stream(g, "reduce-scatter", min64(bytes, at_once), ROLE_GRADIENT, STREAM_REDUCE);
    collective(g, z->stage == 3 ? OP_REDUCE_SCATTER : OP_ALL_REDUCE, bytes, overlap);
    if (z->offloaded)
        transfer(g, size_mul(bytes / z->width / p->ranks, 4), false);
}

static void end_pass(graph *g, parallel *p)
{
    zero *z = p->own;
    if (g->phase == PHASE_FORWARD)
        return;
    if (z->stage == 3) {
        for (unit *u = p->units; u < p->units + p->count; u++)
            release_storage(g, &u->gathered);
        release_storage(g, &z->front.gathered);
        release_storage(g, &z->back.gathered);
        release_storage(g, &z->prefetched);
    }
    if (!is_backward(g) || z->stage == 1)
        return;
    reduce_gradients(g, p, z, z->stage == 3); /* overlap_comm is on by default there alone */
    if (z->stage == 3)
        return;
    release_storage(g, &z->bucket);
    if (z->summed == NO_STORAGE)
        z->summed = z->own_gradients;
    release_storage(g, &z->own_gradients);
}

/* Stages 1 and 2 take the norm of each gradient's part in the partition in fp64. */
static void copy_for_norm(graph *g, const zero *z, int64_t elements)
{
    hold_bytes(g, "fp64 gradient", size_mul(min64(elements, z->partition), 8), ROLE_TEMPORARY);
}

/* From stage 2 on, a gradient goes into the bucket as soon as it is whole. */
static void take_gradient(graph *g, tensor *weight)
{
    const zero *z = g->parallel->own;
    if (z->stage < 3 && z->offloaded)
        copy_for_norm(g, z, element_count(&weight->l.size));
    if (z->stage > 1)
        release_storage(g, &weight->grad);
}

static void drop_gradients(graph *g, zero *z)
{
    for (parameter *one = g->parameters; one; one = one->next)
        release_storage(g, &one->value.grad);
    release_storage(g, &z->summed);
}

/* Gradients are flattened and then upcast: all at once, or in stage 3 by sub-groups. */
static void step_partition(graph *g, parallel *p)
{
    zero *z = p->own;
    int64_t partition_bytes = size_mul(z->partition, z->width);
    if (z->stage == 1) {
        int32_t own =
            hold_bytes(g, "gradient partition", z->offloaded ? 0 : partition_bytes, ROLE_GRADIENT);
        reduce_gradients(g, p, z, 0);
        release_storage(g, &z->bucket);
        drop_gradients(g, z);
        z->summed = own;
    }
    if (z->stage < 3 && !z->offloaded)
        copy_for_norm(g, z, z->largest);
    /* A group has at least one tensor. Each is simulated, so very many are planned as larger ones.
     */
    int64_t least = max64(ceil_div(z->largest, p->ranks), ceil_div(z->partition, MOST_SUB_GROUPS));
    int64_t at_once = z->stage == 3 ? max64(g->spec->zero.sub_group, least) : z->partition;
    for (int64_t done = 0; done < z->partition; done += at_once) {
        trained_tensor part = {NO_MODULE, FIXED(min64(at_once, z->partition - done)), F32, false};
        int32_t wide = NO_STORAGE;
        if (!z->offloaded) {
            int32_t flat = hold_bytes(g, "flat gradients", size_mul(part.size.dim[0], z->width),
                                      ROLE_GRADIENT);
            wide = hold_bytes(g, "fp32 gradients", size_mul(part.size.dim[0], 4), ROLE_GRADIENT);
            launch(g, OP_POINTWISE, F32)->traffic.fixed =
                size_mul(part.size.dim[0], 2 * (4 + (int64_t)z->width));
            keep_storage(g, flat);
        }
        drop_gradients(g, z);
        g->place = z->offloaded ? ON_HOST : ON_DEVICE;
        update_tensors(g, &part, 1);
        g->place = ON_DEVICE;
        keep_storage(g, wide);
    }
    if (g->spec->offload == OFFLOAD_OPTIMIZER)
        transfer(g, partition_bytes, false);
    if (z->stage < 3)
        collective(g, OP_ALL_GATHER, size_mul(partition_bytes, p->ranks), 0);
}

const strategy zero_strategy = {.load = load_partitions,
                                .begin = begin_pass,
                                .enter = enter_layer,
                                .leave = leave_layer,
                                .end = end_pass,
                                .has_gradient = take_gradient,
                                .step = step_partition};
