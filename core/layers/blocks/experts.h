/* A router, and the experts that it sends tokens to. */
#pragma once

#include "layers/blocks/blocks.h"

typedef struct {
    tensor *scores;            /* [tokens, experts], which the caller holds in `_` */
    tensor *weights, *indices; /* [tokens, active] */
} routing;

typedef struct {
    const model *model;
    int32_t module;
    linear_layer gate; /* a bare parameter in most families, which nothing quantizes or adapts */
    norm_layer norm;   /* these three are Gemma's */
    tensor *scale, *expert_scales;
    tensor *correction;
} router;

router new_router(graph *g, int32_t parent, const model *m);
routing route(graph *g, const router *r, tensor *x);

enum { MOST_EXPERT_GROUPS = 8 };

typedef struct {
    const model *model;
    int32_t module;
    tensor *up, *up_bias, *down,
        *down_bias;                   /* fused: all experts in each; `up` has the gates too */
    block groups[MOST_EXPERT_GROUPS]; /* linear: each stands for one expert or more */
    int32_t group_modules[MOST_EXPERT_GROUPS];
    int group_count;
} experts;

experts new_experts(graph *g, int32_t parent, const model *m);

/* `x` is [tokens, width], and so is the result. */
tensor *run_experts(graph *g, const experts *e, tensor *x, routing chosen);
