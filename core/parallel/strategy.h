/* What a way of sharing a model among GPUs implements, and what those ways have in common.
 *
 * A unit is what is gathered and reduced together: each layer, and the root, which has the rest.
 * The step is simulated on whole weights; a strategy says where those come from and where their
 * gradients go. */
#pragma once

#include "torch/optimizer.h"
#include "torch/parameters.h"

typedef struct member {
    parameter *parameter;
    int64_t bytes; /* as it is computed with */
    struct member *next;
} member;

typedef struct unit {
    member *members, **members_end;
    int32_t module;
    int64_t bytes, elements;
    struct unit *earlier; /* the layer that ran before it */
    /* Storages, while it has them. */
    int32_t gathered, staged, gradient;
    scaled_size input_bytes;
} unit;

typedef struct parallel parallel;

/* Any may be NULL. `begin` and `end` are of a forward or a backward pass, as the phase says. */
typedef struct {
    void (*load)(graph *g, parallel *p);
    void (*begin)(graph *g, parallel *p);
    void (*enter)(graph *g, parallel *p, unit *u);
    void (*leave)(graph *g, parallel *p, unit *u);
    void (*end)(graph *g, parallel *p);
    void (*has_gradient)(graph *g, tensor *weight);
    void (*step)(graph *g, parallel *p);
} strategy;

struct parallel {
    const strategy *strategy;
    int64_t ranks; /* that share the data */
    bool sharded;  /* the weights are */
    unit *units;   /* the root is the first */
    int32_t count;
    int32_t *unit_of;  /* each module */
    unit *latest;      /* the layer that the forward pass entered last */
    unit *current;     /* the layer that the backward pass is in */
    int32_t in_flight; /* a collective's buffer, which the next one frees */
    void *own;         /* the strategy's */
};

static inline bool is_backward(const graph *g)
{
    return g->phase == PHASE_BACKWARD;
}

/* Of `bytes` in all, among the ranks that share the data. `overlap` is the share of the phase's
 * computing that it can run behind. */
void collective(graph *g, op_kind kind, int64_t bytes, double overlap);

/* Frees a storage if there is one, and forgets it. */
void release_storage(graph *g, int32_t *storage);

/* Starts the set-up again with no weights, keeping what is not sharded: buffers and scales. */
void unload_weights(graph *g, parallel *p);

/* The whole model, `upcast_factor` times as wide as it is computed with, until it is sharded. */
void pass_whole_model(graph *g, int upcast_factor);

/* Allocates `bytes` of weights for good, on the host under `--offload all`. */
void hold_shard(graph *g, const char *name, int64_t bytes);

extern const strategy ddp_strategy, fsdp_strategy, zero_strategy;
