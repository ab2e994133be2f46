#include "networks/vision.h"

#include "torch/parameters.h"

int64_t squared_size(config_reader *c, const char *key, int64_t fallback)
{
    int64_t side = whole_key(&c->keys, key, 1, fallback);
    return bounded_product(c, key, side, side);
}

int64_t patch_size(config_reader *c, int64_t depth, int64_t usual_side)
{
    return bounded_product(c, "patch_size", depth, squared_size(c, "patch_size", usual_side));
}

void read_vision_sizes(config_reader *c, int64_t hidden, int64_t layers)
{
    encoder_sizes *t = &c->m->vision;
    t->hidden = dimension(c, "hidden_size", hidden);
    t->inner = dimension(c, "intermediate_size", 4 * hidden);
    t->layers = layer_count(c, "num_hidden_layers", layers);
    t->patch = patch_size(c, whole_key(&c->keys, "num_channels", 1, 3), 16);
}

void declare_weights(graph *g, int32_t parent, const char *name, shape size, bool bias)
{
    int32_t module = add_module(g, parent, name);
    declare(g, module, "weight", size, PARAMETER_PLAIN);
    if (bias)
        declare(g, module, "bias", FIXED(size.dim[0]), PARAMETER_PLAIN);
}

void declare_patches(graph *g, int32_t parent, const char *name, const encoder_sizes *t, bool bias)
{
    declare_weights(g, parent, name, FIXED(t->hidden, t->patch, 1, 1), bias);
}

void declare_attention(graph *g, int32_t module, int64_t width, const char *output_name, bool bias)
{
    const char *const names[] = {"k_proj", "v_proj", "q_proj", output_name};
    for (size_t i = 0; i < COUNT(names); i++)
        new_linear(g, module, names[i], width, width, bias);
}

void declare_gated_mlp(graph *g, int32_t module, const encoder_sizes *t, bool bias)
{
    new_linear(g, module, "gate_proj", t->hidden, t->inner, bias);
    new_linear(g, module, "up_proj", t->hidden, t->inner, bias);
    new_linear(g, module, "down_proj", t->inner, t->hidden, bias);
}

void declare_mlp(graph *g, int32_t parent, const encoder_sizes *t, const char *first,
                 const char *second)
{
    int32_t module = add_module(g, parent, "mlp");
    new_linear(g, module, first, t->hidden, t->inner, true);
    new_linear(g, module, second, t->inner, t->hidden, true);
}

typedef struct {
    const encoder_sizes *sizes;
    encoder_layer_fn *declare_one;
} encoder_layers;

static const void *build_layer(graph *g, int32_t module, const void *context, int64_t index)
{
    (void)index;
    const encoder_layers *of = context;
    of->declare_one(g, module, of->sizes);
    return NULL;
}

void declare_layers(graph *g, int32_t list, const model *m, const encoder_sizes *t,
                    encoder_layer_fn *declare_one)
{
    new_stack(g, list, m, t->layers,
              (layer_class){.build = build_layer, .context = &(encoder_layers){t, declare_one}});
}
