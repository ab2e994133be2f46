#include "parallel/parallel.h"

#include "parallel/strategy.h"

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
    const program *prog = g->program;
    size_t most = 1;
    for (int32_t i = 0; i < prog->module_count; i++)
        most += !prog->modules[i].name;
    p->units = graph_alloc(g, &g->lasting, most * sizeof *p->units);
    p->unit_of = graph_alloc(g, &g->lasting, (size_t)prog->module_count * sizeof *p->unit_of);
    add_unit(p, NO_MODULE);
    for (int32_t i = 0; i < prog->module_count; i++) { /* a parent comes before its children */
        int32_t parent = prog->modules[i].parent;
        p->unit_of[i] = parent == NO_MODULE ? 0 : p->unit_of[parent];
        if (!p->unit_of[i] && !prog->modules[i].name)
            p->unit_of[i] = (int32_t)(add_unit(p, i) - p->units);
    }
    for (parameter *one = g->parameters; one; one = one->next) {
        if (one->kind == PARAMETER_BUFFER)
            continue;
        unit *u = &p->units[one->module == NO_MODULE ? 0 : p->unit_of[one->module]];
        member *m = graph_alloc(g, &g->lasting, sizeof *m);
        *m = (member){one, prog->tensors[one->value.storage].bytes.fixed, NULL};
        *u->members_end = m;
        u->members_end = &m->next;
        u->bytes = size_add(u->bytes, m->bytes);
        u->elements = size_add(u->elements, element_count(&one->value.l.size));
    }
}

static void load_reference(graph *g)
{
    program *prog = g->program;
    for (int32_t i = 0, count = prog->tensor_count; i < count; i++) {
        program_tensor one = prog->tensors[i];
        g->module = one.module;
        if (one.role == ROLE_WEIGHT && one.dies == NEVER)
            hold_forever(g, "reference model", one.bytes.fixed, ROLE_WEIGHT);
    }
    g->module = NO_MODULE;
    prog->inventory.reference_bytes = prog->inventory.weight_bytes;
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
    for (int i = 0; i < 2 && g->spec->mesh.tensor > 1; i++) {
        program_op *op = launch(g, OP_ALL_REDUCE, U8);
        set_dims(g, op, (const int64_t[]){g->spec->mesh.tensor, 1, 1, 1}, DIMS);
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

static void parallel_visit(graph *g, int32_t module)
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

static void parallel_enter(graph *g, int32_t module, const tensor *argument)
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

static void parallel_leave(graph *g, int32_t module)
{
    unit *u = layer_at(g, module);
    if (u && !is_backward(g))
        leave_unit(g, g->parallel, u);
}

static const strategy *strategy_of(sharding_kind sharding)
{
    if (is_zero(sharding))
        return &zero_strategy;
    return is_fsdp(sharding) ? &fsdp_strategy : &ddp_strategy;
}

void parallel_wrap(graph *g)
{
    const spec *s = g->spec;
    g->program->inventory.local_weight_bytes = g->program->inventory.weight_bytes;
    if (s->mesh.data * s->mesh.tensor > 1 || s->sharding != SHARDING_DDP) {
        parallel *p = g->parallel = graph_alloc(g, &g->lasting, sizeof *p);
        *p = (parallel){
            .strategy = strategy_of(s->sharding), .ranks = s->mesh.data, .in_flight = NO_STORAGE};
        g->hooks = (graph_hooks){parallel_enter, parallel_leave, parallel_visit,
                                 p->strategy->has_gradient};
        find_units(g, p);
        p->strategy->load(g, p);
        g->module = NO_MODULE;
    }
    if (s->optimizer_in_backward && !is_fsdp(s->sharding)) /* which steps unit by unit */
        g->hooks.has_gradient = step_in_backward;
    if (s->task == TASK_DPO && !has_adapters(s) && !(g->parallel && g->parallel->sharded))
        load_reference(g);
}

void parallel_clip(graph *g)
{
    if (is_zero(g->spec->sharding)) /* which clips inside its own step */
        return;
    int64_t shards = is_fsdp(g->spec->sharding) ? g->spec->state_shards : 1;
    int64_t bytes = g->program->inventory.gradient_bytes / shards;
    launch(g, OP_POINTWISE, F32)->traffic.fixed = bytes;              /* the norms */
    launch(g, OP_POINTWISE, F32)->traffic.fixed = size_mul(bytes, 2); /* the scaling */
}

void parallel_step(graph *g)
{
    const spec *s = g->spec;
    program_inventory *sums = &g->program->inventory;
    if (g->parallel)
        g->parallel->strategy->step(g, g->parallel);
    else
        optimizer_step(g);
    sums->all_state_bytes = size_mul(sums->all_state_bytes, s->state_shards);
    if (s->sharding == SHARDING_DDP || s->sharding == SHARDING_ZERO1)
        sums->local_gradient_bytes = sums->gradient_bytes;
}

/* Unit by unit through the GPU, into the first rank's host memory. */
void parallel_checkpoint(graph *g)
{
    const parallel *p = g->parallel;
    if (!p || !p->sharded || p->ranks == 1)
        return;
    int upcast_factor = g->spec->fp32_masters && is_fsdp(g->spec->sharding) ? 2 : 1;
    const unit *largest = p->units;
    int64_t whole = 0;
    for (const unit *u = p->units; u < p->units + p->count; u++) {
        largest = u->bytes > largest->bytes ? u : largest;
        tally(g, u->module, &whole, u->bytes);
    }
    g->phase = PHASE_CHECKPOINT;
    g->place = ON_HOST;
    int32_t on_host =
        hold_bytes(g, "gathered checkpoint", size_mul(whole, upcast_factor), ROLE_WEIGHT);
    g->place = ON_DEVICE;
    g->module = largest->module;
    hold_bytes(g, "gathered weights", size_mul(largest->bytes, upcast_factor), ROLE_WEIGHT);
    keep_storage(g, on_host);
}
