/* Model families: how each one's layers differ, and what its config class assumes. */
#pragma once

#include "base/common.h"

/* Each has a file in sim/families. The causal language models come first. */
typedef enum {
    LAYOUT_LLAMA,
    LAYOUT_GPT2,
    LAYOUT_GEMMA4,
    LAYOUT_NEMOTRON,
    LAYOUT_BERT,
    LAYOUT_T5,
    LAYOUT_VIT,
    LAYOUT_MLP
} model_layout;

typedef enum {
    NORM_LLAMA,  /* normalizes in fp32, casts back, then scales */
    NORM_OLMO,   /* scales before it casts back */
    NORM_GEMMA,  /* scales by 1 + weight, in fp32 */
    NORM_GEMMA4, /* scales in fp32, if it has a weight */
    NORM_T5,     /* widens its input for the variance alone */
} norm_style;

typedef enum { NORM_BEFORE, NORM_AFTER, NORM_AROUND } norm_placement;

typedef enum {
    QK_NORM_NONE,
    QK_NORM_HEADS,       /* on each head, straight after its projection */
    QK_NORM_HEADS_LATER, /* on each head, after all three projections and their transposes */
    QK_NORM_WHOLE,       /* across the heads */
} qk_norm_style;

typedef enum {
    WINDOW_NEVER,
    WINDOW_EVERY_LAYER,
    WINDOW_LATE_LAYERS, /* from max_window_layers on, if use_sliding_window is set */
    WINDOW_IF_ASKED,    /* every layer, if use_sliding_window is set */
    WINDOW_PATTERN,     /* all but each `window_period`th layer */
} window_rule;

typedef enum {
    ROPE_SWAPPED,     /* x * cos + rotate_half(x) * sin */
    ROPE_HALVES,      /* each half on its own, by tables of half the width */
    ROPE_INTERLEAVED, /* the same over even and odd channels */
    ROPE_COMPLEX,     /* one complex product, in fp32 */
    ROPE_NONE,
} rope_style;

/* How a router scores the experts, named for the family that brought it in. */
typedef enum {
    ROUTE_NONE,
    ROUTE_MIXTRAL,     /* softmax, top k, and weights left in fp32 */
    ROUTE_QWEN,        /* the same, cast back */
    ROUTE_GPT_OSS,     /* top k, then softmax */
    ROUTE_DEEPSEEK_V2, /* softmax in fp32, within the best groups if it is told to */
    ROUTE_DEEPSEEK_V3, /* sigmoid in fp32, within the best groups */
    ROUTE_GEMMA,       /* Mixtral's, with a norm before and a scale for each expert after */
} routing_style;

typedef enum {
    SHARED_NONE,
    SHARED_AFTER, /* an MLP that every token meets, after the experts */
    SHARED_GATED, /* before them, and scaled by a sigmoid */
} shared_style;

/* The sizes are defaults. Without `inner`, experts are as wide as intermediate_size says. */
typedef struct {
    routing_style routing;
    shared_style shared;
    const char *count_key;
    int64_t count, active, inner, shared_inner, shared_count, dense_layers, groups;
    bool normalizes, reads_normalizes; /* the chosen weights are made to sum to 1 */
} expert_rules;

/* A family's own names for common keys; it takes the common ones too. */
typedef struct {
    const char *hidden, *layers, *heads, *head_dim, *inner, *positions, *activation;
} key_names;

/* A default of 0 stands for one that is worked out from other keys. */
typedef struct {
    int64_t hidden, layers; /* for a text_config, which leaves out whatever is a default */
    int64_t vocab, inner, heads, kv_heads, head_dim, max_positions, window;
    const char *activation;
    double dropout, rotary_share;
    bool attention_bias, tied, attention_softcap, logit_softcap;
} family_defaults;

typedef struct {
    const char *type;
    model_layout layout;
    norm_style norm;
    norm_placement norm_placement;
    qk_norm_style qk_norm;
    window_rule window_rule;
    int window_period;
    rope_style rope;
    expert_rules experts;

    bool qkv_bias;             /* always */
    bool reads_attention_bias; /* the config's attention_bias applies */
    bool reads_mlp_bias;
    bool reads_softcaps;
    bool heads_divide_hidden; /* even when head_dim is given */

    bool fused_projections; /* qkv_proj and gate_up_proj; also partial rotation, and dropout */
    bool scaled_embedding;  /* inside the embedding module */
    bool multipliers;       /* on the embedding, the residual branches and the logits */
    bool rope_in_fp32;
    bool rope_per_layer_type;
    bool rope_per_sample; /* Qwen's multimodal rotation, with three positions for each token */
    bool scaled_queries;  /* by their position */
    bool attention_sinks;
    bool latent_attention;
    bool gated_delta; /* most layers have linear attention, and the rest gate their output */

    key_names keys;
    family_defaults defaults;
} family;

typedef enum {
    TOWER_SIGLIP,
    TOWER_PIXTRAL,
    TOWER_QWEN2,
    TOWER_QWEN2_5,
    TOWER_QWEN3,
    TOWER_QWEN3_5,
    TOWER_GEMMA4,
} tower_style;

/* A multimodal model: a family's decoder, beside towers for images or sound. */
typedef struct {
    const char *type, *text_type;
    tower_style tower;
    bool tied;
    bool reads_text_type; /* text_config's own model_type applies */
    bool may_be_flat;     /* older configs have the text's keys at the top */
} wrapper;

/* Both are NULL if the model type is not one of theirs. */
const family *family_named(const char *type);
const wrapper *wrapper_named(const char *type);

/* The types that a config.json may have, without the text models of multimodal ones. */
void family_names(char *list, size_t size);
