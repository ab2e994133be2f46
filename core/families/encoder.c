#include "families/encoder.h"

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
    attended result = attend(g, m, in, NULL);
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

linear_layer new_classifier(graph *g, const model *m)
{
    linear_layer head = {.module = add_module(g, NO_MODULE, "classifier")};
    int64_t labels = m->encoder.labels;
    head.weight = declare(g, head.module, "weight", FIXED(labels, m->hidden), PARAMETER_PLAIN);
    head.bias = declare(g, head.module, "bias", FIXED(labels), PARAMETER_PLAIN);
    head.lora = declare_adapter(g, head.module, ADAPT_LINEAR, m->hidden, labels);
    return head;
}
