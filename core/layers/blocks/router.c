#include "layers/blocks/experts.h"
#include "torch/ops.h"
#include "torch/parameters.h"

router new_router(graph *g, int32_t parent, const model *m)
{
    routing_style style = m->family->experts.routing;
    int64_t count = m->experts.count;
    bool named_router = style == ROUTE_GPT_OSS || style == ROUTE_GEMMA;
    router r = {.model = m, .module = add_module(g, parent, named_router ? "router" : "gate")};
    if (style == ROUTE_GEMMA) {
        r.scale = declare(g, r.module, "scale", FIXED(m->hidden), PARAMETER_PLAIN);
        r.expert_scales = declare(g, r.module, "per_expert_scale", FIXED(count), PARAMETER_PLAIN);
        r.norm = new_weightless_norm(g, r.module, "norm");
        r.gate = new_linear(g, r.module, "proj", m->hidden, count, false);
    } else if (g->spec->library.linear_experts && (style == ROUTE_MIXTRAL || style == ROUTE_QWEN)) {
        r.gate = new_projection(g, r.module, m->hidden, count, false, false);
    } else {
        r.gate.module = r.module;
        r.gate.weight = declare(g, r.module, "weight", FIXED(count, m->hidden), PARAMETER_PLAIN);
    }
    if (style == ROUTE_GPT_OSS)
        r.gate.bias = declare(g, r.module, "bias", FIXED(count), PARAMETER_PLAIN);
    if (style == ROUTE_DEEPSEEK_V3)
        r.correction =
            declare(g, r.module, "e_score_correction_bias", FIXED(count), PARAMETER_BUFFER);
    return r;
}

/* True for the experts outside the best groups. No gradient passes through that choice. */
static tensor *outside_best_groups(graph *g, const model *m, const tensor *scores)
{
    tensor *best =
        kernel(g, "topk", with_width(scores->l.size, m->experts.groups), F32, scores, NULL);
    tensor *inside = kernel(g, "mask", scores->l.size, F32, best, NULL);
    return pointwise(g, "mask", BOOL, inside, NULL);
}

static tensor *normalized(graph *g, const model *m, tensor *weights)
{
    return m->experts.normalizes ? divide_in_place(g, weights, sum_keeping(g, weights)) : weights;
}

static routing route_deepseek(graph *g, const router *r, tensor *x)
{
    const model *m = r->model;
    tensor *wide = cast(g, x, F32);
    routing out = {.scores = linear_product(g, wide, cast(g, r->gate.weight, F32), NULL)};
    keep(g, wide);
    tensor *scores = NULL;
    if (r->correction) {
        scores = map_saving_result(g, "sigmoid", out.scores);
        tensor *corrected = pointwise(g, "add", F32, scores, r->correction);
        tensor *allowed =
            pointwise(g, "masked_fill", F32, corrected, outside_best_groups(g, m, corrected));
        out.indices =
            kernel(g, "indices", with_width(scores->l.size, m->experts.active), I64, allowed, NULL);
        out.weights = normalized(g, m, take(g, scores, out.indices, out.indices->l.size));
    } else {
        scores = softmax(g, out.scores, F32);
        if (m->experts.groups)
            scores = masked_fill(g, scores, outside_best_groups(g, m, scores));
        out.weights = top_k(g, scores, m->experts.active, &out.indices);
    }
    out.weights = mul_scalar(g, out.weights);
    keep(g, scores);
    return out;
}

static routing route_by_softmax(graph *g, const router *r, tensor *x)
{
    const model *m = r->model;
    routing_style style = m->family->experts.routing;
    if (style == ROUTE_GEMMA) {
        tensor *normed = normalize(g, &r->norm, x);
        x = mul_scalar(g, mul(g, normed, r->scale));
        keep(g, normed);
    }
    routing out = {.scores = linear(g, &r->gate, x)};
    if (style == ROUTE_GPT_OSS) {
        out.weights =
            softmax(g, top_k(g, out.scores, m->experts.active, &out.indices), out.scores->type);
        return out;
    }
    tensor *probabilities = softmax(g, out.scores, F32);
    out.weights = normalized(g, m, top_k(g, probabilities, m->experts.active, &out.indices));
    if (style == ROUTE_GEMMA) {
        out.weights =
            mul(g, out.weights, take(g, r->expert_scales, out.indices, out.indices->l.size));
        out.scores = probabilities;
    } else if (g->spec->library.linear_experts) {
        out.weights = cast(g, out.weights, x->type);
    } else if (style == ROUTE_QWEN) {
        out.weights = cast(g, out.weights, out.scores->type);
    }
    keep(g, probabilities);
    keep(g, x);
    return out;
}

routing route(graph *g, const router *r, tensor *x)
{
    routing_style style = r->model->family->experts.routing;
    bool deepseek = style == ROUTE_DEEPSEEK_V2 || style == ROUTE_DEEPSEEK_V3;
    scope s = enter(g, r->module, x);
    routing out = (deepseek ? route_deepseek : route_by_softmax)(g, r, flatten_rows(g, x));
    leave(g, s, NULL);
    return out;
}
