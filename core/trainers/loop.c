#include "trainers/loop.h"

#include "layers/as_stored.h"
#include "layers/loading.h"
#include "networks/family.h"
#include "networks/standard_decoder.h"
#include "torch/autocast.h"
#include "torch/autograd.h"
#include "torch/offload.h"
#include "torch/ops.h"
#include "torch/selection.h"

static network new_network(graph *g, const model *m)
{
    const family *f = m->family;
    if (f->kind != CAUSAL_LM)
        return f->new_network(g, m);
    return new_causal_model(g, m, has_standard_decoder(f) ? new_standard_decoder : f->new_decoder);
}

network load_network(graph *g, const model *m)
{
    parameter **first = g->parameters_end;
    network net = new_network(g, m);
    adopt_stored_format(g, m, *first);
    check_lora_targets(g);
    check_selection(g, m);
    load_parameters(g, *first);
    return net;
}

micro_batch collate(graph *g, const network *net, batch_shape size)
{
    return net->collate(g, net->self, size);
}

void begin_step(graph *g)
{
    g->program->step_begin = g->program->op_count;
}

void begin_repeated(graph *g)
{
    g->program->micro_begin = g->program->op_count;
}

void end_repeated(graph *g, int64_t times)
{
    g->program->micro_end = g->program->op_count;
    g->program->micro_repeats = times;
}

void set_gradient_sync(graph *g, bool sync)
{
    g->accumulating = !sync;
}

static model_outputs call_network(graph *g, const network *net, const micro_batch *batch)
{
    parallel_begin(g);
    model_outputs outputs = net->forward(g, net->self, batch);
    parallel_end(g);
    return outputs;
}

/* As TRL has it, the reference runs second, while all that the policy saved is still there. */
static model_outputs preference_loss(graph *g, const network *net, const micro_batch *batch)
{
    model_outputs policy = call_network(g, net, batch);
    bool recording = g->grad_enabled;
    g->grad_enabled = false;
    g->adapters_off = true;
    tensor_list *pinned = g->pinned;
    model_outputs reference = call_network(g, net, batch);
    unpin_since(g, pinned);
    g->adapters_off = false;
    g->grad_enabled = recording;
    tensor *loss = add(g, policy.loss, reference.loss);
    keep(g, policy.logits);
    keep(g, reference.logits);
    return (model_outputs){loss, policy.logits};
}

static model_outputs run_task(graph *g, const network *net, const micro_batch *batch, phase during)
{
    g->phase = during;
    g->grad_enabled = during == PHASE_FORWARD;
    enter_autocast(g);
    model_outputs outputs =
        (g->spec->task == TASK_DPO ? preference_loss : call_network)(g, net, batch);
    leave_autocast(g);
    finish_offloading(g);
    return outputs;
}

model_outputs compute_loss(graph *g, const network *net, const micro_batch *batch)
{
    return run_task(g, net, batch, PHASE_FORWARD);
}

void backward(graph *g, tensor *loss)
{
    g->phase = PHASE_BACKWARD;
    tensor *one = kernel(g, "gradient", SCALAR, loss->type, NULL, NULL);
    parallel_begin(g);
    run_backward(g, loss, one);
    parallel_end(g);
    if (!g->program->inventory.gradient_bytes)
        graph_fail(g, refuse(g->err, "nothing is left to train; lower --frozen-layers, or name "
                                     "other --lora-targets"));
    keep(g, one);
    keep(g, loss);
}

void drop_graph(graph *g)
{
    for (; g->pinned; g->pinned = g->pinned->next) {
        keep(g, g->pinned->item);
        keep_storage(g, g->pinned->item->grad);
    }
    g->module = NO_MODULE;
    g->logit_width = 0;
    arena_reset(g->passing);
}

void clip_gradients(graph *g)
{
    g->phase = PHASE_OPTIMIZER;
    parallel_clip(g);
}

void step_optimizer(graph *g)
{
    g->phase = PHASE_OPTIMIZER;
    parallel_step(g);
    multiply_batch(g->program, 0, g->spec->sequences, false);
}

void evaluate(graph *g, const network *net, const micro_batch *batch)
{
    int32_t first_op = g->program->op_count;
    keep(g, run_task(g, net, batch, PHASE_EVALUATION).logits);
    drop_graph(g);
    bool fixed = !g->spec->eval.follows_training;
    multiply_batch(g->program, first_op,
                   size_mul(fixed ? g->spec->eval.batch : 1, g->spec->sequences), fixed);
}

void save_checkpoint(graph *g)
{
    parallel_checkpoint(g);
}
