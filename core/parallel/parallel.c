#include "parallel/parallel.h"

void collective(graph *g, op_kind kind, int64_t bytes, double overlap)
{
    const job *j = g->job;
    if (g->parallel->ranks == 1 || bytes == 0)
        return;
    trace_op *op = launch(g, kind, U8);
    set_dims(g, op, (const int64_t[]){g->parallel->ranks, j->tensor_parallel, 1, 1}, DIMS);
    op->traffic.fixed = bytes;
    op->overlap = (float)overlap;
}

void release_storage(graph *g, int32_t *storage)
{
    keep_storage(g, *storage);
    *storage = NO_STORAGE;
}

void hold_shard(graph *g, const char *name, int64_t bytes)
{
    trace_inventory *sums = &g->trace->inventory;
    g->place = g->job->offload == OFFLOAD_ALL ? ON_HOST : ON_DEVICE;
    hold_forever(g, name, bytes, ROLE_WEIGHT);
    if (g->job->task == TASK_DPO && !job_has_adapters(g->job)) {
        hold_forever(g, "reference model", bytes, ROLE_WEIGHT);
        sums->reference_bytes = size_add(sums->reference_bytes, g->place == ON_HOST ? 0 : bytes);
    }
    if (g->place == ON_DEVICE)
        sums->local_weight_bytes = size_add(sums->local_weight_bytes, bytes);
    g->place = ON_DEVICE;
}

void unload_weights(graph *g, parallel *p)
{
    trace *t = g->trace;
    for (const unit *u = p->units; u < p->units + p->count; u++)
        for (const member *m = u->members; m; m = m->next)
            t->tensors[m->parameter->value.storage].dies = 0;
    /* No storage is read by its number from here on: what stays is never freed. */
    for (parameter *one = g->parameters; one; one = one->next)
        one->value.storage = one->value.base->storage = NO_STORAGE;

    int32_t kept = 0;
    t->op_count = 0;
    launch(g, OP_ALLOCATE, U8);
    for (int32_t i = 0; i < t->tensor_count; i++) {
        if (t->tensors[i].dies == NEVER) {
            t->tensors[kept] = t->tensors[i];
            t->tensors[kept++].born = 0;
        }
    }
    t->tensor_count = kept;
    t->inventory.local_weight_bytes = t->inventory.scale_bytes;
    p->sharded = true;
}

void pass_whole_model(graph *g, int widening)
{
    const trace_inventory *sums = &g->trace->inventory;
    hold_bytes(g, "whole model", size_mul(sums->weight_bytes - sums->scale_bytes, widening),
               ROLE_WEIGHT);
}

static unit *add_unit(parallel *p, int32_t module)
{
    unit *u = &p->units[p->count++];
    *u = (unit){.members_end = &u->members,
                .module = module,
                .gathered = NO_STORAGE,
                .staged = NO_STORAGE,
                .gradient = NO_STORAGE};
    return u;
}

static void find_units(graph *g, parallel *p)
{
    const trace *t = g->trace;
    size_t most = 1;
    for (int32_t i = 0; i < t->module_count; i++)
        most += !t->modules[i].name;
    p->units = graph_alloc(g, &g->lasting, most * sizeof *p->units);
    p->unit_of = graph_alloc(g, &g->lasting, (size_t)t->module_count * sizeof *p->unit_of);
    add_unit(p, NO_MODULE);
    for (int32_t i = 0; i < t->module_count; i++) { /* a parent comes before its children */
        int32_t parent = t->modules[i].parent;
        p->unit_of[i] = parent == NO_MODULE ? 0 : p->unit_of[parent];
        if (!p->unit_of[i] && !t->modules[i].name)
            p->unit_of[i] = (int32_t)(add_unit(p, i) - p->units);
    }
    for (parameter *one = g->parameters; one; one = one->next) {
        if (one->kind == PARAMETER_BUFFER)
            continue;
        unit *u = &p->units[one->module == NO_MODULE ? 0 : p->unit_of[one->module]];
        member *m = graph_alloc(g, &g->lasting, sizeof *m);
        *m = (member){one, t->tensors[one->value.storage].bytes.fixed, NULL};
        *u->members_end = m;
        u->members_end = &m->next;
        u->bytes = size_add(u->bytes, m->bytes);
        u->elements = size_add(u->elements, element_count(&one->value.l.size));
    }
}

static void load_reference(graph *g)
{
    trace *t = g->trace;
    for (int32_t i = 0, count = t->tensor_count; i < count; i++) {
        trace_tensor one = t->tensors[i];
        g->module = one.module;
        if (one.role == ROLE_WEIGHT && one.dies == NEVER)
            hold_forever(g, "reference model", one.bytes.fixed, ROLE_WEIGHT);
    }
    g->module = NO_MODULE;
    t->inventory.reference_bytes = t->inventory.weight_bytes;
}

void parallel_load(graph *g, bool masters)
{
    const job *j = g->job;
    g->trace->inventory.local_weight_bytes = g->trace->inventory.weight_bytes;
    if (j->gpus > 1 || j->sharding != SHARDING_DDP) {
        parallel *p = g->parallel = graph_alloc(g, &g->lasting, sizeof *p);
        *p = (parallel){.strategy = job_uses_zero(j)   ? &zero_strategy
                                    : job_uses_fsdp(j) ? &fsdp_strategy
                                                       : &ddp_strategy,
                        .ranks = job_data_ranks(j),
                        .masters = masters,
                        .in_flight = NO_STORAGE};
        find_units(g, p);
        p->strategy->load(g, p);
        g->module = NO_MODULE;
    }
    if (j->task == TASK_DPO && !job_has_adapters(j) && !(g->parallel && g->parallel->sharded))
        load_reference(g);
}

void parallel_begin(graph *g)
{
    parallel *p = g->parallel;
    if (p && !is_backward(g))
        p->latest = NULL;
    if (p && p->strategy->begin)
        p->strategy->begin(g, p);
}

/* A layer split over GPUs sums its attention's and its MLP's results, or their inputs' gradients.
 */
static void sum_across_the_layer(graph *g, const unit *u)
{
    for (int i = 0; i < 2 && g->job->tensor_parallel > 1; i++) {
        trace_op *op = launch(g, OP_ALL_REDUCE, U8);
        set_dims(g, op, (const int64_t[]){g->job->tensor_parallel, 1, 1, 1}, DIMS);
        op->traffic = u->input_bytes;
    }
}

static void leave_unit(graph *g, parallel *p, unit *u)
{
    int32_t outer = g->module;
    g->module = u->module;
    sum_across_the_layer(g, u);
    if (p->strategy->leave)
        p->strategy->leave(g, p, u);
    g->module = outer;
}

static void enter_unit(graph *g, parallel *p, unit *u)
{
    int32_t outer = g->module;
    g->module = u->module;
    if (p->strategy->enter)
        p->strategy->enter(g, p, u);
    g->module = outer;
}

void parallel_visit(graph *g, int32_t module)
{
    parallel *p = g->parallel;
    unit *u = p && module != NO_MODULE && p->unit_of[module] ? &p->units[p->unit_of[module]] : NULL;
    if (!p || u == p->current)
        return;
    if (p->current)
        leave_unit(g, p, p->current);
    p->current = u;
    if (u)
        enter_unit(g, p, u);
}

void parallel_end(graph *g)
{
    parallel_visit(g, NO_MODULE);
    if (g->parallel && g->parallel->strategy->end)
        g->parallel->strategy->end(g, g->parallel);
}

static unit *layer_at(const graph *g, int32_t module)
{
    unit *u = g->parallel && module != NO_MODULE ? &g->parallel->units[g->parallel->unit_of[module]]
                                                 : NULL;
    return u && u->module == module ? u : NULL;
}

void parallel_enter(graph *g, int32_t module, const tensor *argument)
{
    unit *u = layer_at(g, module);
    if (u && is_backward(g)) { /* a checkpoint runs it again */
        parallel_visit(g, module);
        sum_across_the_layer(g, u);
    } else if (u) {
        u->earlier = g->parallel->latest;
        u->input_bytes = argument ? scaled_bytes(g, argument) : (scaled_size){0};
        g->parallel->latest = u;
        enter_unit(g, g->parallel, u);
    }
}

void parallel_leave(graph *g, int32_t module)
{
    unit *u = layer_at(g, module);
    if (u && !is_backward(g))
        leave_unit(g, g->parallel, u);
}

void parallel_has_gradient(graph *g, tensor *weight)
{
    if (g->parallel && g->parallel->strategy->has_gradient)
        g->parallel->strategy->has_gradient(g, g->parallel, weight);
    else if (g->job->optimizer_in_backward && !job_uses_fsdp(g->job))
        step_in_backward(g, weight);
}

int64_t parallel_unlike_layers(const graph *g)
{
    return g->parallel ? g->parallel->unlike_layers : 0;
}

static void renumber(const unfolding *u, int32_t *storage)
{
    if (storage && *storage != NO_STORAGE)
        *storage = unfolded_tensor(u, *storage, 0);
}

void parallel_unfold(graph *g, const unfolding *u)
{
    parallel *p = g->parallel;
    if (!p)
        return;
    trace *t = g->trace;
    const unit *template = &p->units[p->unit_of[u->modules.first]];
    int32_t period = p->unit_of[u->modules.first + u->modules.width] - p->unit_of[u->modules.first];
    /* Backwards, so that the template still has its old numbers when its copies read them. */
    for (unit *one = p->units + p->count - 1; one >= p->units; one--) {
        if (!is_copy(u->modules, one->module)) {
            renumber(u, &one->gradient);
            continue;
        }
        int32_t place = (int32_t)(one - template);
        int32_t original = template[place % period].gradient;
        if (one->gradient != NO_STORAGE || original == NO_STORAGE)
            continue;
        one->gradient = unfolded_tensor(u, original, place / period);
        const trace_tensor *shard = &t->tensors[one->gradient];
        if (shard->place == ON_DEVICE)
            t->inventory.local_gradient_bytes =
                size_add(t->inventory.local_gradient_bytes, shard->bytes.fixed);
    }
    renumber(u, p->held);
}

void parallel_step(graph *g)
{
    if (!g->parallel) {
        optimizer_step(g);
        return;
    }
    g->parallel->strategy->step(g, g->parallel);
    trace_inventory *sums = &g->trace->inventory;
    sums->all_state_bytes = size_mul(sums->all_state_bytes, job_state_shards(g->job));
}

/* Unit by unit through the GPU, into the first rank's host memory. */
void parallel_checkpoint(graph *g)
{
    const parallel *p = g->parallel;
    if (!p || !p->sharded || p->ranks == 1)
        return;
    int widening = p->masters && job_uses_fsdp(g->job) ? 2 : 1;
    const unit *largest = p->units;
    int64_t whole = 0;
    for (const unit *u = p->units; u < p->units + p->count; u++) {
        largest = u->bytes > largest->bytes ? u : largest;
        whole = size_add(whole, u->bytes);
    }
    g->phase = PHASE_CHECKPOINT;
    g->place = ON_HOST;
    int32_t on_host = hold_bytes(g, "gathered checkpoint", size_mul(whole, widening), ROLE_WEIGHT);
    g->place = ON_DEVICE;
    g->module = largest->module;
    hold_bytes(g, "gathered weights", size_mul(largest->bytes, widening), ROLE_WEIGHT);
    keep_storage(g, on_host);
}
