/* Facts from torchtune 0.6's recipes, and for LinearCrossEntropyLoss from its later source. */
#include "layers/log_probs.h"
#include "torch/ops.h"
#include "trainers/loop.h"

enum { CHUNKS = 8 };

static tensor *chunk_loss(graph *g, tensor *logits, tensor *labels, tensor *sum)
{
    tensor *wide = cast(g, logits, F32);
    tensor *loss = flat_cross_entropy(g, wide, slice(g, labels, 1, dim(logits, 1)));
    keep(g, wide);
    return sum ? add(g, sum, loss) : loss;
}

/* The head runs on parts of the sequence, and each part's logits are upcast in turn. */
static model_outputs chunked_head(graph *g, const model *m, const linear_layer *head,
                                  tensor *hidden, tensor *labels)
{
    bool one_at_a_time = g->spec->library.loss_has_the_head;
    int64_t length = dim(hidden, 1);
    int64_t step = ceil_div(length, CHUNKS);
    tensor *logits[CHUNKS] = {0};
    tensor *loss = NULL;
    int count = (int)ceil_div(length, step);
    if (one_at_a_time)
        hidden = clone(g, hidden); /* the rows that have a label */
    for (int i = 0; i < count; i++) {
        logits[i] =
            head_alone(g, m, head, slice(g, hidden, 1, min64(step, length - i * step)), NULL)
                .logits;
        g->logit_width = m->vocab;
        if (one_at_a_time)
            loss = chunk_loss(g, logits[i], labels, loss);
    }
    for (int i = 0; i < count && !one_at_a_time; i++)
        loss = chunk_loss(g, logits[i], labels, loss);
    for (int i = 0; i < count && !one_at_a_time; i++)
        keep(g, logits[i]);
    g->logit_width = 0;
    return (model_outputs){.loss = loss};
}

static model_outputs upcast_head(graph *g, const model *m, const linear_layer *head, tensor *hidden,
                                 tensor *labels)
{
    tensor *logits = head_alone(g, m, head, hidden, labels).logits;
    return (model_outputs){.logits = with_role(g, cast(g, logits, F32), ROLE_LOGITS)};
}

static tensor *sequence_log_probs(graph *g, const network *net, const micro_batch *batch)
{
    tensor *logits = call_network(g, net, batch, upcast_head).logits;
    tensor *log_probs = tempered_log_probs(g, logits, batch->labels);
    keep(g, logits);
    return log_probs;
}

static tensor *preference_loss(graph *g, const network *net, const micro_batch *batch)
{
    tensor *policy = sequence_log_probs(g, net, batch);
    if (!g->spec->has_reference)
        return policy;
    no_grad_scope outer = enter_no_grad(g, true);
    tensor *reference = sequence_log_probs(g, net, batch);
    leave_no_grad(g, outer);
    return subtract(g, policy, reference);
}

static tensor *loss_step(graph *g, const network *net, const micro_batch *batch)
{
    if (g->spec->task == TASK_DPO)
        return preference_loss(g, net, batch);
    if (g->spec->loss != LOSS_STANDARD)
        return call_network(g, net, batch, g->spec->loss == LOSS_CHUNKED ? chunked_head : NULL)
            .loss;
    model_outputs outputs = call_network(g, net, batch, upcast_head);
    if (outputs.loss) /* of a model that is not causal */
        return outputs.loss;
    g->logit_width = dim(outputs.logits, -1);
    tensor *loss = flat_cross_entropy(g, outputs.logits, batch->labels);
    g->logit_width = 0;
    return loss;
}

static void micro_step(graph *g, const network *net, const micro_batch *batch, bool last)
{
    set_gradient_sync(g, last);
    begin_forward(g, PHASE_FORWARD);
    backward(g, loss_step(g, net, batch));
    drop_graph(g);
}

void train_torchtune(graph *g, const model *m)
{
    const spec *s = g->spec;
    network net = load_network(g, m);
    parallel_wrap(g);
    micro_batch batch = collate(g, &net, s->batch);
    if (s->has_reference) /* its recipe holds them in `_` until the reference has run again */
        with_role(
            g, new_input(g, "the reference's last logits", size_mul(s->batch.seq, m->vocab), F32),
            ROLE_LOGITS);

    begin_step(g);
    if (s->grad_accum > 1)
        micro_step(g, &net, &batch, false);
    begin_repeated(g);
    micro_step(g, &net, &batch, true);
    end_repeated(g, max64(1, s->grad_accum - 1));
    if (!s->optimizer_in_backward)
        clip_gradients(g); /* or divides them by the count of tokens, which costs the same */
    step_optimizer(g);

    if (s->eval.batch) {
        evaluation e = begin_evaluation(g, &net);
        loss_step(g, &net, &e.batch);
        end_evaluation(g, &e);
    }
    save_checkpoint(g);
}
