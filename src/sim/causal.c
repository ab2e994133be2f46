/* What causal language models share: their inputs, and the head and loss after the decoder. */
#include "sim/families/families.h"

typedef struct {
    const model *model;
    language_model lm;
    micro_batch batch;
} causal_model;

static void add_tokens(graph *g, void *self)
{
    micro_batch *batch = &((causal_model *)self)->batch;
    batch->tokens = new_input(g, "input_ids", g->job->seq, I64);
    if (g->job->padded)
        batch->padding = new_input(g, "attention_mask", g->job->seq, I64);
}

static model_outputs causal_forward(graph *g, const void *self)
{
    const causal_model *c = self;
    tensor *hidden = c->lm.forward(g, c->lm.decoder, &c->batch);
    return head_and_loss(g, c->model, &c->lm.head, hidden, c->batch.tokens);
}

network new_causal_model(graph *g, const model *m)
{
    causal_model *c = graph_alloc(g, &g->lasting, sizeof *c);
    c->model = m;
    c->lm = new_language_model(g, m);
    return (network){c, add_tokens, causal_forward};
}
