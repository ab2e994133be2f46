/* nn.Sequential(Linear, activation, ..., Linear), with F.mse_loss. */
#include "families/mlp.h"

#include "base/strings.h"
#include "base/units.h"
#include "families/families.h"
#include "torch/ops.h"

/* From its inputs to its outputs. */
static const int32_t *widths_of(const model *m)
{
    return m->own;
}

typedef struct {
    const model *model;
    linear_layer *layers;
} mlp;

static micro_batch collate_features(graph *g, const void *self, batch_shape size)
{
    (void)size;
    const model *m = ((const mlp *)self)->model;
    dtype type = g->spec->weight_type;
    tensor *features = new_input(g, "features", widths_of(m)[0], type);
    return (micro_batch){.inputs = features,
                         .labels = new_input(g, "targets", widths_of(m)[m->layers], type)};
}

static model_outputs mlp_forward(graph *g, const void *self, const micro_batch *batch)
{
    const mlp *net = self;
    tensor *x = linear(g, &net->layers[0], batch->inputs);
    for (int64_t i = 1; i < net->model->layers; i++) {
        scope s = enter(g, net->layers[i - 1].module + 1, x);
        x = linear(g, &net->layers[i], leave(g, s, activate(g, net->model->activation, x)));
    }
    return (model_outputs){.loss = mean_squared_error(g, x, batch->labels), .logits = x};
}

static network new_perceptron(graph *g, const model *m)
{
    mlp *net = graph_alloc(g, &g->lasting, sizeof *net);
    net->model = m;
    net->layers = graph_alloc(g, &g->lasting, (size_t)m->layers * sizeof *net->layers);
    for (int64_t i = 0; i < m->layers; i++) {
        int32_t module = add_list_item(g, NO_MODULE, 2 * i);
        add_list_item(g, NO_MODULE, 2 * i + 1); /* its activation */
        net->layers[i] =
            new_projection(g, module, widths_of(m)[i], widths_of(m)[i + 1], true, false);
    }
    return (network){.self = net, .collate = collate_features, .forward = mlp_forward};
}

trainfit_status model_of_widths(const char *target, model *m, notes *said, trainfit_error *err)
{
    static const family perceptron = {
        .type = "mlp", .kind = FEATURE_MODEL, .new_network = new_perceptron};
    static const activation_kind kinds[] = {ACT_RELU, ACT_TANH, ACT_GELU, ACT_SILU};
    start_model(m, &perceptron);
    int32_t *widths = arena_alloc(&m->memory, (MAX_LAYERS + 1) * sizeof *widths);
    if (!widths)
        return out_of_memory(err);
    m->own = widths;
    m->layers = -1;
    m->max_positions = 1;
    copy_string(m->name, sizeof m->name, target);
    make_printable(m->name);

    const char *list = target + strlen(MLP_PREFIX);
    const char *activation = strchr(list, ':');
    int position = activation ? position_in("relu|tanh|gelu|silu", activation + 1) : 0;
    if (position < 0)
        return refuse(err, "%s: '%s' is not an activation; use relu, tanh, gelu or silu", m->name,
                      activation + 1);
    m->activation = kinds[position];

    for (bool more = true; more; list++) {
        char item[32];
        double width = 0;
        size_t length = strcspn(list, ",:");
        copy_string(item, length < sizeof item ? length + 1 : 1, list);
        if (!parse_number(item + strspn(item, " "), &width) || width < 1 || width > MAX_DIMENSION ||
            width != floor(width))
            return refuse(err, "%s: '%s' is not a width from 1 to 2^30; write it like mlp:7,256,4",
                          m->name, item);
        if (m->layers == MAX_LAYERS)
            return refuse(err, "%s: more than the limit of 4,096 layers", m->name);
        widths[++m->layers] = (int32_t)width;
        list += length;
        more = *list == ',';
    }
    if (m->layers < 1)
        return refuse(err, "%s: an MLP needs its inputs and outputs at least, as in mlp:7,256,4",
                      m->name);
    for (int64_t i = 1; i < m->layers; i++)
        m->hidden = max64(m->hidden, widths[i]);
    add_note(said, NOTE_ASSUMPTION, "model_shape",
             "Linear layers with biases and %s between them, trained on mean squared error.",
             item_at("ReLU|tanh|GELU|SiLU", position).text);
    return TRAINFIT_OK;
}
