#include "networks/encoder.h"

#include "torch/autocast.h"
#include "torch/ops.h"
#include "torch/parameters.h"

attended attend_to(graph *g, const model *m, const projections *p, attention_inputs *in, tensor *x,
                   tensor *source)
{
    int64_t head_dim = m->head_dim;
    in->query = split_heads(g, linear(g, &p->q, x), head_dim);
    in->key = split_heads(g, linear(g, &p->k, source), head_dim);
    in->value = split_heads(g, linear(g, &p->v, source), head_dim);
    attended result = attend(g, m, in);
    result.output = join_heads(g, result.output);
    return result;
}

void keep_projected(graph *g, const attention_inputs *in)
{
    keep(g, in->query);
    keep(g, in->key);
    keep(g, in->value);
}

tensor *first_token(graph *g, tensor *x)
{
    return reshape(g, slice(g, x, 1, 1), BATCHED(dim(x, 0), dim(x, 2)));
}

model_outputs classify(graph *g, tensor *logits, tensor *labels)
{
    tensor *loss = cross_entropy(g, autocast_float(g, flatten_rows(g, logits)), labels);
    keep(g, logits);
    g->logit_width = 0;
    return (model_outputs){.loss = loss, .logits = logits};
}

linear_layer new_classifier(graph *g, const model *m, int64_t labels)
{
    linear_layer head = {.module = add_module(g, NO_MODULE, "classifier")};
    head.weight = declare(g, head.module, "weight", FIXED(labels, m->hidden), PARAMETER_PLAIN);
    head.bias = declare(g, head.module, "bias", FIXED(labels), PARAMETER_PLAIN);
    head.lora = declare_adapter(g, head.module, ADAPT_LINEAR, m->hidden, labels);
    return head;
}

tensor *softmax_without_cast(graph *g, const attention_inputs *in, tensor *scores,
                             tensor *locals[2])
{
    (void)locals;
    tensor *weights = softmax(g, scores, g->autocast ? F32 : scores->type);
    keep(g, scores);
    return dropout(g, weights, in->dropout);
}

task_head read_head(config_reader *c, const char *classes, double dropout)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    task_head head = {.kind = (head_kind)read_class(c, classes)};
    json_value *names = key_value(r, "id2label");
    bool named = json_is(names, JSON_OBJECT);
    head.labels = whole_key(r, "num_labels", 1, named ? max64(1, (int64_t)json_length(names)) : 2);
    m->attention_dropout = drops_out(c, "attention_probs_dropout_prob", dropout);
    m->embedding_dropout = m->residual_dropout = drops_out(c, "hidden_dropout_prob", dropout);
    return head;
}

void note_head(task_head head, notes *said)
{
    if (head.kind == HEAD_NONE)
        add_note(said, NOTE_ASSUMPTION, "model_head",
                 "The config names no head, so the loss is on the pooled output, as a classifier's "
                 "is. Name another class under architectures for its head.");
    else if (head.kind == HEAD_MASKED_LM)
        add_note(said, NOTE_ASSUMPTION, "model_head",
                 "The head is a masked language model's, over every token.");
    else
        add_note(said, NOTE_ASSUMPTION, "model_head",
                 "The head classifies each %s into %lld labels.",
                 head.kind == HEAD_CLASSIFIER ? "sample" : "token", (long long)head.labels);
}
