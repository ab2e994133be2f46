/* How a family's layers differ from the commonest kind, which is all zeroes. Shared layers and
 * blocks ask this, and never which family they are in. */
#pragma once

#include "model/model.h"
#include "torch/sdpa.h"

struct block;
struct router;

/* `weight` is NULL for a norm that has none. */
typedef tensor *rms_norm_fn(graph *g, tensor *weight, tensor *x);

typedef enum { NORM_BEFORE, NORM_AFTER, NORM_AROUND } norm_placement;

typedef enum {
    QK_NORM_NONE,
    QK_NORM_HEADS,       /* on each head, straight after its projection */
    QK_NORM_HEADS_LATER, /* on each head, after all three projections and their transposes */
    QK_NORM_WHOLE,       /* across the heads */
} qk_norm_style;

/* Which masks a forward pass builds, besides those that its layers use. */
typedef enum { MASKS_WITH_FULL, MASKS_IN_USE, MASKS_OF_BOTH_KINDS } mask_rule;

typedef enum { MLP_GATED, MLP_FUSED_GATE, MLP_UNGATED } mlp_style;

/* The steps of eager attention that a family writes otherwise. */
typedef struct {
    tensor *(*scores)(graph *g, const model *m, tensor *query, tensor *key);
    /* It may leave in `locals` what lives until attention returns. */
    tensor *(*probabilities)(graph *g, const attention_inputs *in, tensor *scores,
                             tensor *locals[2]);
    bool strided_output;
} eager_style;

typedef enum {
    SHARED_AFTER, /* an MLP that every token meets, after the experts */
    SHARED_GATED, /* before them, and scaled by a sigmoid */
} shared_expert_style;

typedef struct {
    struct router (*new_router)(graph *g, int32_t parent, const model *m);
    bool routes_unflattened; /* the router is given [B, T, hidden] */
    bool downcasts_weights;  /* a softmax router's, to the type of its scores */
    shared_expert_style shared;
    bool biased;
    tensor *(*gate)(graph *g, tensor *gate_and_up); /* of fused experts */
    /* With linear experts: one of them, and the name of the whole block. */
    struct block (*new_expert)(graph *g, int32_t module, const model *m);
    const char *linear_name;
} moe_style;

typedef struct layer_style {
    rms_norm_fn *norm;
    norm_placement norm_placement;
    bool scaled_embedding; /* inside the embedding module */
    bool multipliers;      /* on the embedding, the residual branches and the logits */

    struct block (*new_attention)(graph *g, int32_t parent, const model *m);
    struct block (*new_recurrent)(graph *g, int32_t parent, const model *m);
    qk_norm_style qk_norm;
    mask_rule masks;
    eager_style eager;
    bool fused_qkv, attention_sinks;
    bool gated_attention; /* q_proj also makes a gate for the output */
    bool scaled_queries;  /* by their position */

    bool interleaved_at_source; /* its makers rotate neighbouring channels, as torchtune does too */
    bool partial_rotary, rope_in_fp32, rope_per_layer_type;
    bool multimodal_rope; /* with three positions for each token */

    mlp_style mlp;
    moe_style moe;
} layer_style;
