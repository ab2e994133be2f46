/* Facts from TRL 1.20's sft_trainer.py, dpo_trainer.py and reward_trainer.py; and from 0.29's, for
 * the losses that have whole logits. */
#include "torch/ops.h"
#include "trainers/transformers.h"

/* Entropy and accuracy are measured on a copy of the shifted logits. */
static model_outputs loss_with_metrics(graph *g, const network *net, const micro_batch *batch)
{
    model_outputs outputs = trainer_loss(g, net, batch);
    no_grad_scope outer = enter_no_grad(g, false);
    if (outputs.logits)
        with_role(g,
                  contiguous(g, slice(g, outputs.logits, 1, max64(1, dim(outputs.logits, 1) - 1))),
                  ROLE_LOGITS);
    leave_no_grad(g, outer);
    return outputs;
}

/* It runs on the tokens that have a label, which padding has not. */
static model_outputs fused_head(graph *g, const model *m, const linear_layer *head, tensor *hidden,
                                tensor *labels)
{
    int64_t padding = (g->phase == PHASE_EVALUATION ? g->spec->eval.shape : g->spec->batch).padding;
    if (padding && g->batch == 1)
        hidden = slice(g, hidden, 1, dim(hidden, 1) - padding);
    return loss_without_logits(g, m, head, hidden, labels);
}

/* The head gives the metrics too, so whoever needs the logits runs the model twice. */
static model_outputs sft_loss(graph *g, const network *net, const micro_batch *batch)
{
    const spec *s = g->spec;
    if (s->loss != LOSS_CHUNKED)
        return loss_with_metrics(g, net, batch);
    tensor *smoothed = s->label_smoothing ? trainer_loss(g, net, batch).loss : NULL;
    no_grad_scope outer = smoothed ? enter_no_grad(g, false) : (no_grad_scope){0};
    model_outputs outputs = call_prepared(g, net, batch, fused_head);
    if (smoothed) {
        leave_no_grad(g, outer);
        outputs.loss = smoothed;
    }
    if (g->phase == PHASE_EVALUATION && s->eval.makes_logits)
        outputs.logits = call_prepared(g, net, batch, head_alone).logits;
    return outputs;
}

void train_trl(graph *g, const model *m)
{
    network net = load_network(g, m);
    run_trainer(g, &net,
                m->kind == CAUSAL_LM && g->spec->task == TASK_SFT ? sft_loss : trainer_loss);
}
