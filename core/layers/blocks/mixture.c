/* A sparse block: a router, its experts, and the shared expert that some families add. */
#include "layers/blocks/experts.h"
#include "torch/ops.h"

typedef struct {
    const model *model;
    int32_t module;
    router router;
    experts experts;
    block shared;                                     /* may have no `self` */
    linear_layer shared_gate, to_latent, from_latent; /* and these no weight */
} mixture;

static tensor *linear_if_present(graph *g, const linear_layer *layer, tensor *x)
{
    return layer->weight ? linear(g, layer, x) : x;
}

static attended mixture_forward(graph *g, const void *self, const layer_call *call, tensor *x)
{
    const mixture *b = self;
    const moe_style *style = &b->model->style->moe;
    scope s = enter(g, b->module, x);
    if (b->model->experts.jitters)
        x = mul_in_place(g, x, pointwise(g, "noise", x->type, x, NULL));
    tensor *rows = flatten_rows(g, x);
    tensor *shared = b->shared_gate.weight ? run_block(g, b->shared, call, rows).output : NULL;
    routing chosen = route(g, &b->router, style->routes_unflattened ? x : rows);
    tensor *y = run_experts(g, &b->experts, linear_if_present(g, &b->to_latent, rows), chosen);
    y = linear_if_present(g, &b->from_latent, y);
    if (shared) {
        tensor *gate = map_saving_result(g, "sigmoid", linear(g, &b->shared_gate, rows));
        y = add(g, y, mul(g, gate, shared));
    }
    y = reshape(g, y, x->l.size);
    if (b->shared.self && !shared)
        y = add(g, y, run_block(g, b->shared, call, x).output);
    keep(g, chosen.scores);
    keep(g, chosen.weights);
    keep(g, chosen.indices);
    return (attended){.output = leave(g, s, y)};
}

block new_mixture(graph *g, int32_t parent, const char *name, const model *m)
{
    const moe_style *style = &m->style->moe;
    bool renamed = style->linear_name && g->spec->library.linear_experts;
    bool gated = style->shared == SHARED_GATED;
    mixture *b = graph_alloc(g, &g->lasting, sizeof *b);
    b->model = m;
    b->module = add_module(g, parent, renamed ? style->linear_name : name);
    b->router = style->new_router(g, b->module, m);
    b->experts = new_experts(g, b->module, m);
    if (m->experts.shared_inner)
        b->shared = new_mlp(g, add_module(g, b->module, gated ? "shared_expert" : "shared_experts"),
                            m, m->experts.shared_inner);
    if (gated)
        b->shared_gate = new_linear(g, b->module, "shared_expert_gate", m->hidden, 1, false);
    if (m->experts.latent) {
        b->to_latent =
            new_linear(g, b->module, "fc1_latent_proj", m->hidden, m->experts.latent, m->mlp_bias);
        b->from_latent =
            new_linear(g, b->module, "fc2_latent_proj", m->experts.latent, m->hidden, m->mlp_bias);
    }
    return (block){b, mixture_forward};
}
