/* FSDP, with each layer wrapped and the root kept gathered from forward to the end of backward.
 * Facts from torch 2.13: distributed/fsdp/_fully_shard/ for version 2, _runtime_utils.py for 1. */
#include "parallel/strategy.h"
#include "torch/offload.h"

static bool is_flat(const graph *g)
{
    return g->spec->sharding == SHARDING_FSDP1;
}

/* Version 2 splits each tensor's first dimension, which it pads; version 1, one flat tensor. */
static trained_tensor shard_of(const graph *g, const parallel *p, const member *m)
{
    const tensor *weight = &m->parameter->value;
    trained_tensor shard = whole_tensor(m->parameter);
    if (m->bytes != bytes_of(weight))
        shard = (trained_tensor){shard.module, FIXED(m->bytes), U8, false}; /* quantized */
    else if (is_flat(g) || shard.size.rank == 0)
        shard.size = FIXED(element_count(&shard.size));
    shard.size.dim[0] = ceil_div(shard.size.dim[0], p->ranks);
    return shard;
}

static int64_t shard_bytes(const graph *g, const parallel *p, const member *m, bool stored)
{
    trained_tensor shard = shard_of(g, p, m);
    dtype type = stored && g->spec->fp32_masters && shard.type != U8 ? F32 : shard.type;
    return size_mul(element_count(&shard.size), dtype_bytes(type));
}

static int64_t unit_shard_bytes(const graph *g, const parallel *p, const unit *u, bool stored)
{
    int64_t bytes = 0;
    for (const member *m = u->members; m; m = m->next)
        bytes = size_add(bytes, shard_bytes(g, p, m, stored));
    return bytes;
}

static int64_t padded_bytes(const graph *g, const parallel *p, const unit *u)
{
    return size_mul(unit_shard_bytes(g, p, u, false), p->ranks);
}

/* Each unit is on the GPU whole for a moment, before it is cut. */
static void load_shards(graph *g, parallel *p)
{
    unload_weights(g, p);
    if (g->spec->load_whole)
        pass_whole_model(g, g->spec->fp32_masters && !has_adapters(g->spec) ? 2 : 1);
    for (const unit *u = p->units; u < p->units + p->count; u++) {
        int64_t bytes = unit_shard_bytes(g, p, u, true);
        g->module = u->module;
        int32_t whole = p->ranks > 1
                            ? hold_bytes(g, "whole unit", size_mul(bytes, p->ranks), ROLE_WEIGHT)
                            : NO_STORAGE;
        hold_shard(g, "shard", bytes);
        keep_storage(g, whole);
    }
}

static bool needs_no_copy(const graph *g, const parallel *p)
{
    return is_flat(g) && p->ranks == 1 && !g->spec->fp32_masters && g->spec->offload != OFFLOAD_ALL;
}

static void start_gather(graph *g, parallel *p, unit *u)
{
    if (!u || !u->bytes || u->staged != NO_STORAGE || u->gathered != NO_STORAGE ||
        needs_no_copy(g, p))
        return;
    bool overlaps = u->module != NO_MODULE;
    if (g->spec->offload == OFFLOAD_ALL)
        transfer(g, unit_shard_bytes(g, p, u, true), overlaps);
    int64_t bytes = padded_bytes(g, p, u);
    u->staged = hold_on_stream(g, "all-gather", is_flat(g) || p->ranks > 1 ? bytes : 0, ROLE_WEIGHT,
                               STREAM_GATHER);
    collective(g, OP_ALL_GATHER, bytes, overlaps);
}

/* Version 2 copies each tensor out of the buffer, which in forward it keeps until the next. */
static void gather(graph *g, parallel *p, unit *u)
{
    start_gather(g, p, u);
    if (u->staged == NO_STORAGE)
        return;
    if (is_flat(g)) {
        u->gathered = u->staged;
        u->staged = NO_STORAGE;
        return;
    }
    int64_t bytes = padded_bytes(g, p, u);
    u->gathered = hold_bytes(g, "gathered weights", bytes, ROLE_WEIGHT);
    launch(g, OP_POINTWISE, U8)->traffic.fixed = size_mul(bytes, 2);
    keep_storage(g, is_backward(g) ? u->staged : p->in_flight);
    if (!is_backward(g))
        p->in_flight = u->staged;
    u->staged = NO_STORAGE;
}

static int32_t list_shards(const graph *g, const parallel *p, const unit *u, trained_tensor *out)
{
    int32_t count = 0;
    for (const member *m = u->members; m; m = m->next) {
        if (!m->parameter->value.reached)
            continue;
        if (out) {
            out[count] = shard_of(g, p, m);
            out[count].type = g->spec->fp32_masters ? F32 : out[count].type;
        }
        count++;
    }
    return count;
}

static void update_units(graph *g, parallel *p, unit *first, unit *end)
{
    int32_t count = 0;
    for (const unit *u = first; u < end; u++)
        count += list_shards(g, p, u, NULL);
    trained_tensor *list = graph_alloc(g, g->passing, ((size_t)count + 1) * sizeof *list);
    count = 0;
    for (const unit *u = first; u < end; u++)
        count += list_shards(g, p, u, list + count);
    g->place = g->spec->offload == OFFLOAD_ALL ? ON_HOST : ON_DEVICE;
    (g->spec->offload == OFFLOAD_ALL ? update_tensors : update_where_offloaded)(g, list, count);
    g->place = ON_DEVICE;
    for (unit *u = first; u < end; u++)
        release_storage(g, &u->gradient);
}

/* The first micro-step's result is the shard's gradient, and later ones are added to it. */
static void keep_reduced(graph *g, unit *u, int64_t narrow_bytes, int64_t bytes)
{
    int32_t reduced =
        hold_on_stream(g, "reduced gradients", narrow_bytes, ROLE_GRADIENT, STREAM_REDUCE);
    if (bytes != narrow_bytes) {
        int32_t narrow = reduced;
        reduced = hold_on_stream(g, "reduced gradients", bytes, ROLE_GRADIENT, STREAM_REDUCE);
        keep_storage(g, narrow);
    }
    if (g->spec->offload == OFFLOAD_ALL) {
        transfer(g, bytes, true);
        keep_storage(g, reduced);
        g->place = ON_HOST;
        reduced = hold_bytes(g, "reduced gradients", bytes, ROLE_GRADIENT);
        g->place = ON_DEVICE;
    } else if (u->gradient == NO_STORAGE) {
        tally(g, u->module, &g->program->inventory.local_gradient_bytes, bytes);
    }
    if (u->gradient == NO_STORAGE)
        u->gradient = reduced;
}

static void reduce(graph *g, parallel *p, unit *u)
{
    int64_t narrow_bytes = 0;
    int64_t bytes = 0;
    for (const member *m = u->members; m; m = m->next) {
        if (m->parameter->value.grad != NO_STORAGE) {
            narrow_bytes = size_add(narrow_bytes, shard_bytes(g, p, m, false));
            bytes = size_add(bytes, shard_bytes(g, p, m, true));
        }
    }
    if (!is_flat(g) || !bytes) {
        release_storage(g, &u->gathered);
        release_storage(g, &p->in_flight);
    }
    if (g->accumulating && g->spec->fsdp.keeps_whole_gradients) {
        release_storage(g, &u->gathered);
        return;
    }
    if (!bytes)
        return;
    int64_t all_bytes = size_mul(narrow_bytes, p->ranks);
    int32_t joined = hold_bytes(g, "reduce-scatter", all_bytes, ROLE_GRADIENT);
    launch(g, OP_POINTWISE, U8)->traffic.fixed = size_mul(all_bytes, 2);
    for (const member *m = u->members; m; m = m->next)
        release_storage(g, &m->parameter->value.grad);
    release_storage(g, &u->gathered);
    if (!g->spec->fsdp.keeps_whole_gradients)
        collective(g, OP_REDUCE_SCATTER, all_bytes, u->module != NO_MODULE);
    keep_reduced(g, u, narrow_bytes, bytes);
    if (is_flat(g))
        keep_storage(g, joined);
    else
        p->in_flight = joined;
    if (g->spec->optimizer_in_backward)
        update_units(g, p, u, u + 1);
}

static void begin_pass(graph *g, parallel *p)
{
    if (!is_backward(g))
        gather(g, p, p->units);
    else if (!g->spec->library.fsdp_holds_layer_inputs)
        start_gather(g, p, p->latest);
}

/* PEFT wraps each adapter on its own, and only the last of those to run fetches the next layer. */
static bool prefetches_late(const graph *g)
{
    return is_flat(g) && has_adapters(g->spec);
}

static void enter_layer(graph *g, parallel *p, unit *u)
{
    gather(g, p, u);
    if (is_backward(g) && !prefetches_late(g))
        start_gather(g, p, u->earlier);
}

static void leave_layer(graph *g, parallel *p, unit *u)
{
    if (!is_backward(g)) {
        if (g->spec->fsdp.reshard)
            release_storage(g, &u->gathered);
        return;
    }
    if (!g->spec->library
             .fsdp_holds_layer_inputs) /* whose layers each have a backward pass to themselves */
        start_gather(g, p, u->earlier);
    reduce(g, p, u);
}

static void end_pass(graph *g, parallel *p)
{
    if (is_backward(g))
        reduce(g, p, p->units);
    release_storage(g, &p->in_flight);
    if (g->phase == PHASE_FORWARD)
        return;
    for (unit *u = p->units; u < p->units + p->count; u++) { /* any that no gradient reached */
        release_storage(g, &u->staged);
        release_storage(g, &u->gathered);
    }
}

static void step_shards(graph *g, parallel *p)
{
    /* The last micro-step stands for the others too, and under no_sync it alone communicates. */
    g->phase = PHASE_BACKWARD;
    if (g->spec->fsdp.keeps_whole_gradients)
        collective(g, OP_REDUCE_SCATTER, g->program->inventory.gradient_bytes, 1);
    g->phase = PHASE_OPTIMIZER;
    if (!g->spec->optimizer_in_backward)
        update_units(g, p, p->units, p->units + p->count);
}

const strategy fsdp_strategy = {.load = load_shards,
                                .begin = begin_pass,
                                .enter = enter_layer,
                                .leave = leave_layer,
                                .end = end_pass,
                                .step = step_shards};
