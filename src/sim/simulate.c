/* The training loop. */
#include "sim/simulate.h"

#include "sim/autocast.h"
#include "sim/autograd.h"
#include "sim/families/families.h"
#include "sim/optimizer.h"
#include "sim/parameters.h"

static void micro_step(graph *g, const network *net)
{
    g->phase = PHASE_FORWARD;
    g->grad_enabled = true;
    enter_autocast(g);
    model_outputs outputs = net->forward(g, net->self);
    leave_autocast(g);

    g->phase = PHASE_BACKWARD;
    tensor *one = kernel(g, "gradient", SCALAR, outputs.loss->type, NULL, NULL);
    run_backward(g, outputs.loss, one);
    keep(g, one);
    keep(g, outputs.loss);
    if (g->job->keep_outputs)
        keep(g, outputs.logits);
    for (; g->pinned; g->pinned = g->pinned->next) {
        keep(g, g->pinned->item);
        keep_storage(g, g->pinned->item->grad);
    }
    g->module = NO_MODULE;
    g->logit_width = 0;
    arena_reset(g->passing);
}

static network load(graph *g, const model *m)
{
    network net = new_network(g, m);
    check_lora_targets(g);
    load_parameters(g);
    return net;
}

static void train(graph *g, const model *m)
{
    trace *t = g->trace;
    network net = load(g, m);
    net.add_inputs(g, net.self);

    /* Micro-steps after the second do just what the second does. */
    t->step_begin = t->op_count;
    if (g->job->grad_accum > 1)
        micro_step(g, &net);
    t->micro_begin = t->op_count;
    micro_step(g, &net);
    t->micro_end = t->op_count;
    t->micro_repeats = max64(1, g->job->grad_accum - 1);

    g->phase = PHASE_OPTIMIZER;
    optimizer_step(g);
}

/* On its own, so that no local variable changes between setjmp and longjmp. */
static void run_or_fail(graph *g, const model *m, bool trains)
{
    if (setjmp(g->failure) != 0)
        return;
    if (trains)
        train(g, m);
    else
        load(g, m);
}

static trainfit_status run(const model *m, const job *j, sdpa_kernels kernels, bool trains,
                           arena *work, trace *out, trainfit_error *err)
{
    bool fp16 = j->precision == PRECISION_FP16 || j->precision == PRECISION_FP16_MIXED;
    bool narrow = j->precision == PRECISION_FP16 || j->precision == PRECISION_BF16;
    *out = (trace){0};
    graph g = {.trace = out,
               .job = j,
               .kernels = kernels,
               .batch = j->batch == 1 ? 1 : 2,
               .half_type = fp16 ? F16 : BF16,
               .passing = work,
               .parameters_end = &g.parameters,
               .module = NO_MODULE,
               .err = err};
    g.weight_type = narrow ? g.half_type : F32;
    run_or_fail(&g, m, trains);
    arena_free(&g.lasting);
    arena_reset(work);
    return g.status;
}

trainfit_status simulate(const model *m, const job *j, sdpa_kernels kernels, arena *work,
                         trace *out, trainfit_error *err)
{
    return run(m, j, kernels, true, work, out, err);
}

trainfit_status take_inventory(const model *m, const job *j, trace_inventory *out,
                               trainfit_error *err)
{
    trace t;
    arena work = {0};
    trainfit_status status = run(m, j, SDPA_FLASH, false, &work, &t, err);
    arena_free(&work);
    *out = t.inventory;
    trace_free(&t);
    return status;
}
