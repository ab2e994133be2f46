/* A model's architecture, and the ways to find one. */
#pragma once

#include <json.h>

#include "base/error.h"
#include "base/notes.h"
#include "model/family.h"

enum { MAX_LAYERS = 4096, MODEL_NAME = 128 };

typedef enum { ACT_SILU, ACT_GELU, ACT_GELU_NEW, ACT_RELU, ACT_TANH } activation_kind;

typedef struct {
    char name[MODEL_NAME];
    const family *family;
    int64_t vocab, hidden, inner, layers, heads, kv_heads, head_dim, rotary_dim, max_positions;
    int64_t window; /* of the layers that slide */
    bool slides[MAX_LAYERS];
    int32_t widths[MAX_LAYERS + 1]; /* of an MLP, from its inputs to its outputs */
    activation_kind activation;
    bool tied, qkv_bias, output_bias, mlp_bias, attention_softcap, logit_softcap;
    bool attention_dropout, residual_dropout, embedding_dropout;
    bool upcast_attention; /* GPT-2's reorder_and_upcast_attn */

    /* A checkpoint that is stored quantized. `bits` is 0 unless bitsandbytes did it. */
    struct {
        char method[32];
        int bits;
        bool double_quant, skips_layers;
    } stored;
} model;

/* If not, its items are samples. */
static inline bool model_has_tokens(const model *m)
{
    return m->family->layout != LAYOUT_MLP;
}

/* `target` is a config.json, a folder with one, a built-in name, a bare size or an MLP. */
trainfit_status model_find(const char *target, model *m, notes *said, trainfit_error *err);

/* Reads a transformers config; `source` names it in messages. Leaves the name empty. */
trainfit_status model_from_config(json_object *config, const char *source, model *m, notes *said,
                                  trainfit_error *err);

/* A Llama-style decoder with about that many parameters. */
trainfit_status model_of_size(const char *target, double parameters, model *m, notes *said,
                              trainfit_error *err);

/* From "mlp:7,256,256,4", which may end in an activation: ":gelu". */
#define MLP_PREFIX "mlp:"
trainfit_status model_of_widths(const char *target, model *m, notes *said, trainfit_error *err);
