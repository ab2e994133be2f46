/* The training loop. */
#include "trainers/simulate.h"

#include "families/families.h"
#include "parallel/parallel.h"
#include "parallel/split.h"
#include "torch/autocast.h"
#include "torch/autograd.h"
#include "torch/fold.h"
#include "torch/selection.h"

static model_outputs forward(graph *g, const network *net)
{
    parallel_begin(g);
    enter_autocast(g);
    model_outputs outputs = net->forward(g, net->self);
    leave_autocast(g);
    for (size_t i = 0; i < COUNT(g->in_flight); i++) {
        keep(g, g->in_flight[i]);
        g->in_flight[i] = NULL;
    }
    parallel_end(g);
    return outputs;
}

static void drop_graph(graph *g)
{
    for (; g->pinned; g->pinned = g->pinned->next) {
        keep(g, g->pinned->item);
        keep_storage(g, g->pinned->item->grad);
    }
    g->module = NO_MODULE;
    g->logit_width = 0;
    arena_reset(g->passing);
}

static void micro_step(graph *g, const network *net)
{
    int32_t first_op = g->trace->op_count;
    g->phase = PHASE_FORWARD;
    g->grad_enabled = true;
    model_outputs outputs = forward(g, net);

    g->phase = PHASE_BACKWARD;
    tensor *one = kernel(g, "gradient", SCALAR, outputs.loss->type, NULL, NULL);
    parallel_begin(g);
    run_backward(g, outputs.loss, one);
    reach_folded_parameters(g);
    parallel_end(g);
    if (!g->trace->inventory.gradient_bytes)
        graph_fail(
            g,
            refuse(
                g->err,
                "nothing is left to train; lower --frozen-layers, or name other --lora-targets"));
    keep(g, one);
    keep(g, outputs.loss);
    if (g->job->keep_outputs)
        keep(g, outputs.logits);
    drop_graph(g);
    unfold_pass(g, first_op);
}

static void evaluate(graph *g, const network *net)
{
    int32_t first_op = g->trace->op_count;
    g->phase = PHASE_EVALUATION;
    g->grad_enabled = false;
    model_outputs outputs = forward(g, net);
    keep(g, outputs.logits);
    drop_graph(g);
    unfold_pass(g, first_op);
    bool fixed = !g->job->eval_follows_batch;
    multiply_batch(g->trace, first_op,
                   size_mul(fixed ? g->job->eval_batch : 1, job_sequences(g->job)), fixed);
}

static network load(graph *g, const model *m)
{
    network net = new_network(g, m);
    check_lora_targets(g);
    check_selection(g, m);
    load_parameters(g);
    return net;
}

static void train(graph *g, const model *m, bool masters)
{
    trace *t = g->trace;
    network net = load(g, m);
    parallel_load(g, masters);
    net.add_inputs(g, net.self);
    choose_fold(g, m);

    /* Micro-steps after the second do just what the second does. */
    t->step_begin = t->op_count;
    g->accumulating = g->job->grad_accum > 1;
    if (g->accumulating)
        micro_step(g, &net);
    g->accumulating = false;
    t->micro_begin = t->op_count;
    micro_step(g, &net);
    t->micro_end = t->op_count;
    t->micro_repeats = max64(1, g->job->grad_accum - 1);

    g->phase = PHASE_OPTIMIZER;
    parallel_step(g);
    if (g->job->sharding == SHARDING_DDP || g->job->sharding == SHARDING_ZERO1)
        t->inventory.local_gradient_bytes = t->inventory.gradient_bytes;
    multiply_batch(t, 0, job_sequences(g->job), false);
    if (g->job->eval_batch)
        evaluate(g, &net);
    parallel_checkpoint(g);
}

/* On its own, so that no local variable changes between setjmp and longjmp. */
static void run_or_fail(graph *g, const model *m, bool trains, bool masters)
{
    if (setjmp(g->failure) != 0)
        return;
    if (trains)
        train(g, m, masters);
    else
        load(g, m);
}

/* FSDP's mixed precision and DeepSpeed keep fp32 weights apart, and run the model in 16 bits. */
static bool keeps_masters(const job *j)
{
    bool mixed = j->precision == PRECISION_BF16_MIXED || j->precision == PRECISION_FP16_MIXED;
    return job_uses_zero(j) ? j->precision != PRECISION_FP32 : job_uses_fsdp(j) && mixed;
}

static trainfit_status run(const model *m, const job *j, sdpa_kernels kernels, extent how,
                           arena *work, trace *out, trainfit_error *err)
{
    bool fp16 = j->precision == PRECISION_FP16 || j->precision == PRECISION_FP16_MIXED;
    bool masters = keeps_masters(j);
    job computed = *j;
    if (masters) {
        computed.precision = fp16 ? PRECISION_FP16 : PRECISION_BF16;
        computed.adapter_precision = fp16 ? ADAPTER_FP16 : ADAPTER_BF16;
        computed.kbit_upcast = false;
    }
    bool narrow = computed.precision == PRECISION_FP16 || computed.precision == PRECISION_BF16;
    *out = (trace){0};
    graph g = {.trace = out,
               .job = &computed,
               .kernels = kernels,
               .batch = j->batch == 1 && job_sequences(j) == 1 ? 1 : 2,
               .half_type = fp16 ? F16 : BF16,
               .passing = work,
               .parameters_end = &g.parameters,
               .module = NO_MODULE,
               .err = err};
    g.weight_type = narrow ? g.half_type : F32;
    graph unfolded = g;
    g.fold.failed = how == EVERY_LAYER;
    run_or_fail(&g, m, how != LOAD_ONLY, masters);
    if (g.fold.failed && how != EVERY_LAYER) {
        arena_free(&g.lasting);
        arena_reset(work);
        trace_free(out);
        g = unfolded;
        g.fold.failed = true;
        run_or_fail(&g, m, true, masters);
    }
    if (masters && job_uses_fsdp(j)) /* as they are saved */
        out->inventory.trainable_bytes = size_mul(out->inventory.trainable_parameters, 4);
    arena_free(&g.lasting);
    arena_reset(work);
    return g.status;
}

/* The counts are of the whole model, and the memory is of this GPU's part. */
static trainfit_status simulate_part(const model *m, const job *j, sdpa_kernels kernels, extent how,
                                     arena *work, trace *out, trainfit_error *err)
{
    model part;
    trace_inventory whole;
    *out = (trace){0};
    TRY(split_model(m, j, &part, err));
    TRY(take_inventory(m, j, &whole, err));
    TRY(run(&part, j, kernels, how, work, out, err));
    trace_inventory *sums = &out->inventory;
    sums->parameters = whole.parameters;
    sums->trainable_parameters = whole.trainable_parameters;
    sums->idle_parameters = whole.idle_parameters;
    sums->weight_bytes = whole.weight_bytes;
    sums->trainable_bytes = whole.trainable_bytes;
    return TRAINFIT_OK;
}

trainfit_status simulate(const model *m, const job *j, sdpa_kernels kernels, extent how,
                         arena *work, trace *out, trainfit_error *err)
{
    return j->tensor_parallel > 1 ? simulate_part(m, j, kernels, how, work, out, err)
                                  : run(m, j, kernels, how, work, out, err);
}

trainfit_status take_inventory(const model *m, const job *j, trace_inventory *out,
                               trainfit_error *err)
{
    trace t;
    arena work = {0};
    job unsplit = *j;
    unsplit.tensor_parallel = 1;
    trainfit_status status = run(m, &unsplit, SDPA_FLASH, LOAD_ONLY, &work, &t, err);
    arena_free(&work);
    *out = t.inventory;
    trace_free(&t);
    return status;
}
