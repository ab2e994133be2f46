/* nn.Sequential(Linear, activation, ..., Linear), with F.mse_loss. */
#include "families/families.h"
#include "torch/ops.h"

typedef struct {
    const model *model;
    linear_layer *layers;
} mlp;

static micro_batch collate_features(graph *g, const void *self, batch_shape size)
{
    (void)size;
    const model *m = ((const mlp *)self)->model;
    dtype type = g->spec->weight_type;
    tensor *features = new_input(g, "features", m->widths[0], type);
    return (micro_batch){.inputs = features,
                         .labels = new_input(g, "targets", m->widths[m->layers], type)};
}

static model_outputs mlp_forward(graph *g, const void *self, const micro_batch *batch)
{
    const mlp *net = self;
    tensor *x = linear(g, &net->layers[0], batch->inputs);
    for (int64_t i = 1; i < net->model->layers; i++) {
        scope s = enter(g, net->layers[i - 1].module + 1, x);
        x = linear(g, &net->layers[i], leave(g, s, activate(g, net->model->activation, x)));
    }
    return (model_outputs){mean_squared_error(g, x, batch->labels), x};
}

network new_perceptron(graph *g, const model *m)
{
    mlp *net = graph_alloc(g, &g->lasting, sizeof *net);
    net->model = m;
    net->layers = graph_alloc(g, &g->lasting, (size_t)m->layers * sizeof *net->layers);
    for (int64_t i = 0; i < m->layers; i++) {
        int32_t module = add_list_item(g, NO_MODULE, 2 * i);
        add_list_item(g, NO_MODULE, 2 * i + 1); /* its activation */
        net->layers[i] = new_projection(g, module, m->widths[i], m->widths[i + 1], true, false);
    }
    return (network){net, collate_features, mlp_forward};
}
