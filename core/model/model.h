/* A model's architecture, and the ways to find one. */
#pragma once

#include <string.h>

#include "base/error.h"
#include "base/notes.h"
#include "formats/json.h"
#include "model/family.h"
#include "model/stored.h"

enum { MAX_LAYERS = 4096, MODEL_NAME = 128 };

typedef enum {
    ACT_SILU,
    ACT_GELU,
    ACT_GELU_NEW,
    ACT_RELU,
    ACT_TANH,
    ACT_RELU_SQUARED
} activation_kind;

/* What mixes a layer's tokens. */
typedef enum {
    LAYER_FULL,
    LAYER_SLIDING,
    LAYER_RECURRENT, /* linear attention, or Mamba */
    LAYER_UNMIXED,   /* an MLP or experts alone */
    LAYER_KINDS
} layer_kind;

typedef struct {
    int64_t count, active; /* `count` is 0 in a dense model */
    int64_t inner, shared_inner;
    int64_t latent; /* the width that tokens are projected to for the experts; 0 if they are not */
    int64_t groups; /* of which the router picks the best first; 0 if it does not */
    bool normalizes, jitters, balance_loss;
} expert_sizes;

/* Mamba's B and C are the keys and queries, and its x the values. */
typedef struct {
    int64_t key_heads, key_dim, value_heads, value_dim, kernel, chunk;
    bool bias, conv_bias;
} recurrent_sizes;

typedef struct {
    int64_t hidden, inner, layers; /* `layers` is 0 if there is no such tower */
    int64_t heads, kv_heads, head_dim;
    int64_t patch;       /* the numbers in one patch */
    int64_t positions;   /* rows of learned positions */
    int64_t merged, out; /* the patches that become one token, and its width */
    int64_t taps;        /* the layers that the projector reads, or that have one of their own */
    int64_t channels[2], kernel; /* of sound's convolutions */
    bool bias, pooling_head;
} tower_sizes;

typedef enum { HEAD_NONE, HEAD_CLASSIFIER, HEAD_TOKEN_CLASSIFIER, HEAD_MASKED_LM } encoder_head;

typedef struct {
    char name[MODEL_NAME];
    const family *family;
    const wrapper *wrapper; /* NULL unless it is multimodal */
    int64_t vocab, hidden, inner, layers, heads, kv_heads, head_dim, rotary_dim, max_positions;
    int64_t window;                 /* of the layers that slide */
    uint8_t kinds[MAX_LAYERS];      /* layer_kind */
    bool routed[MAX_LAYERS];        /* the layer has experts */
    int32_t widths[MAX_LAYERS + 1]; /* of an MLP, from its inputs to its outputs */
    activation_kind activation;
    rope_style rope;
    bool tied, qkv_bias, output_bias, mlp_bias, attention_softcap, logit_softcap;
    bool attention_dropout, residual_dropout, embedding_dropout;
    bool upcast_attention; /* GPT-2's reorder_and_upcast_attn */

    expert_sizes experts;
    recurrent_sizes recurrent;
    tower_sizes vision, audio;
    struct {
        int64_t query_rank, key_rank, value_dim; /* `query_rank` is 0 for one whole projection */
    } latent;
    struct {
        int64_t full_head_dim, full_group; /* full attention's heads, and how many share a key */
        int64_t input_width, input_vocab;  /* of the embedding that each layer has of its own */
        int64_t sharing_layers;            /* the last ones, which reuse keys and values */
        bool keys_are_values, doubles_mlp;
    } gemma4;
    struct {
        encoder_head head;
        int64_t labels, token_types, pooled;
        int64_t patches, patch;          /* ViT's, and the numbers in one */
        int64_t pixels;                  /* in an image, over its channels */
        int64_t decoder_layers, buckets; /* T5's */
        bool gated, scales_output;
    } encoder;

    stored_quantization stored;
    int stored_bits; /* of the weights that are not quantized; 0 if the config does not say */
} model;

/* If not, its items are samples. */
static inline bool model_has_tokens(const model *m)
{
    return m->family->layout < LAYOUT_VIT;
}

static inline bool model_is_causal(const model *m)
{
    return m->family->layout < LAYOUT_BERT;
}

/* Its config's model_type. */
static inline const char *model_type(const model *m)
{
    return m->wrapper ? m->wrapper->type : m->family->type;
}

static inline bool model_has_layers(const model *m, layer_kind kind)
{
    return memchr(m->kinds, (int)kind, (size_t)m->layers) != NULL;
}

/* Reads a transformers config; `source` names it in messages. Leaves the name empty. */
trainfit_status model_from_config(json_value *config, const char *source, model *m, notes *said,
                                  trainfit_error *err);

/* A Llama-style decoder with about that many parameters. */
trainfit_status model_of_size(const char *target, double parameters, model *m, notes *said,
                              trainfit_error *err);

/* From "mlp:7,256,256,4", which may end in an activation: ":gelu". */
#define MLP_PREFIX "mlp:"
trainfit_status model_of_widths(const char *target, model *m, notes *said, trainfit_error *err);
