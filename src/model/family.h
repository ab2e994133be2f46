/* Model families: how each one's layers differ, and what its config class assumes. */
#pragma once

#include "base/common.h"

typedef enum { LAYOUT_LLAMA, LAYOUT_GPT2, LAYOUT_MLP } model_layout;

typedef enum {
    NORM_LLAMA, /* normalizes in fp32, casts back, then scales */
    NORM_OLMO,  /* scales before it casts back */
    NORM_GEMMA, /* scales by 1 + weight, in fp32 */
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
    WINDOW_PATTERN,     /* all but each `window_period`th layer */
} window_rule;

/* A default of 0 stands for one that is worked out from other keys. */
typedef struct {
    int64_t vocab, inner, heads, kv_heads, head_dim, max_positions, window;
    const char *activation;
    double dropout;
    bool tied, attention_softcap, logit_softcap;
} family_defaults;

typedef struct {
    const char *type;
    model_layout layout;
    norm_style norm;
    norm_placement norm_placement;
    qk_norm_style qk_norm;
    window_rule window_rule;
    int window_period;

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

    family_defaults defaults;
} family;

/* NULL if the model type is not supported. */
const family *family_named(const char *type);
void family_names(char *list, size_t size);
