/* What causal language models share: their inputs, and what each task does after the decoder. */
#include "families/families.h"
#include "parallel/parallel.h"
#include "torch/ops.h"

typedef struct {
    model model;
    language_model lm;
    micro_batch batch;
    int32_t score_module;
    tensor *score; /* a reward model's head */
} causal_model;

static void add_tokens(graph *g, void *self)
{
    micro_batch *batch = &((causal_model *)self)->batch;
    batch->tokens = new_input(g, "input_ids", g->job->seq, I64);
    if (g->job->padded)
        batch->padding = new_input(g, "attention_mask", g->job->seq, I64);
}

static model_outputs predict_tokens(graph *g, const void *self)
{
    const causal_model *c = self;
    tensor *hidden = c->lm.forward(g, c->lm.decoder, &c->batch);
    return head_and_loss(g, &c->model, &c->lm.head, hidden, c->batch.tokens);
}

/* As TRL has it, the reference runs second, while all that the policy saved is still there. */
static model_outputs prefer_sequences(graph *g, const void *self)
{
    model_outputs policy = predict_tokens(g, self);
    parallel_end(g);
    parallel_begin(g);
    bool recording = g->grad_enabled;
    g->grad_enabled = false;
    g->adapters_off = true;
    tensor_list *pinned = g->pinned;
    model_outputs reference = predict_tokens(g, self);
    for (; g->pinned != pinned; g->pinned = g->pinned->next)
        keep(g, g->pinned->item);
    g->adapters_off = false;
    g->grad_enabled = recording;
    tensor *loss = add(g, policy.loss, reference.loss);
    keep(g, policy.logits);
    keep(g, reference.logits);
    return (model_outputs){loss, policy.logits};
}

static model_outputs score_sequences(graph *g, const void *self)
{
    const causal_model *c = self;
    tensor *hidden = c->lm.forward(g, c->lm.decoder, &c->batch);
    scope s = enter(g, c->score_module, hidden);
    tensor *scores = linear_product(g, hidden, c->score, NULL);
    tensor *flat = reshape(g, scores, BATCHED(dim(scores, 0) * dim(scores, 1)));
    tensor *loss = reshape(g, mean(g, flat), SCALAR);
    return (model_outputs){leave(g, s, loss), scores};
}

network new_causal_model(graph *g, const model *m)
{
    int task = g->job->task;
    causal_model *c = graph_alloc(g, &g->lasting, sizeof *c);
    c->model = *m;
    c->model.tied |= task == TASK_REWARD; /* so that the head it lacks has no weight of its own */
    c->lm = new_language_model(g, &c->model);
    if (task == TASK_REWARD) {
        c->score_module = add_module(g, NO_MODULE, "score");
        c->score = declare(g, c->score_module, "weight", FIXED(1, m->hidden), PARAMETER_PLAIN);
        return (network){c, add_tokens, score_sequences};
    }
    if (g->job->tensor_parallel >
        1) { /* the head is split by vocabulary, and so is a tied embedding */
        tensor *weight = c->lm.head.weight;
        weight->l =
            contiguous_layout(FIXED(ceil_div(m->vocab, g->job->tensor_parallel), dim(weight, 1)));
    }
    return (network){c, add_tokens, task == TASK_DPO ? prefer_sequences : predict_tokens};
}
