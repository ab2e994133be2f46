/* Facts from transformers 5.17: models/<type>/configuration_<type>.py and modeling_<type>.py. */
#include "model/family.h"

#include <string.h>

#include "base/strings.h"

/* clang-format off */
#define QWEN2_VL_TEXT .qkv_bias = true, .window_rule = WINDOW_LATE_LAYERS, .rope_per_sample = true, \
    .heads_divide_hidden = true, \
    .defaults = {.hidden = 8192, .layers = 80, .vocab = 152064, .inner = 29568, .heads = 64, \
                 .kv_heads = 8, .max_positions = 32768, .window = 4096, .activation = "silu"}
#define QWEN3_5_TEXT .norm = NORM_GEMMA, .qk_norm = QK_NORM_HEADS, .reads_attention_bias = true, \
    .gated_delta = true, .rope_per_sample = true
#define GEMMA_KEYS .keys = {.activation = "hidden_activation"}

static const family families[] = {
    {.type = "llama", .reads_attention_bias = true, .reads_mlp_bias = true,
     .heads_divide_hidden = true,
     .defaults = {.vocab = 32000, .inner = 11008, .heads = 32, .max_positions = 2048,
                  .activation = "silu"}},
    {.type = "mistral", .window_rule = WINDOW_EVERY_LAYER,
     .defaults = {.hidden = 4096, .layers = 32, .vocab = 32000, .inner = 14336, .heads = 32,
                  .kv_heads = 8, .max_positions = 131072, .window = 4096, .activation = "silu"}},
    {.type = "qwen2", .qkv_bias = true, .window_rule = WINDOW_LATE_LAYERS,
     .defaults = {.vocab = 151936, .inner = 22016, .heads = 32, .kv_heads = 32,
                  .max_positions = 32768, .window = 4096, .activation = "silu"}},
    {.type = "qwen3", .reads_attention_bias = true, .qk_norm = QK_NORM_HEADS,
     .window_rule = WINDOW_LATE_LAYERS,
     .defaults = {.vocab = 151936, .inner = 22016, .heads = 32, .kv_heads = 32, .head_dim = 128,
                  .max_positions = 32768, .window = 4096, .activation = "silu"}},
    {.type = "gemma2", .norm = NORM_GEMMA, .norm_placement = NORM_AROUND,
     .window_rule = WINDOW_PATTERN, .window_period = 2, .reads_attention_bias = true,
     .reads_softcaps = true, .heads_divide_hidden = true, .scaled_embedding = true, GEMMA_KEYS,
     .defaults = {.vocab = 256000, .inner = 9216, .heads = 8, .kv_heads = 4, .head_dim = 256,
                  .max_positions = 8192, .window = 4096, .activation = "gelu_pytorch_tanh",
                  .tied = true, .attention_softcap = true, .logit_softcap = true}},
    {.type = "gemma3_text", .norm = NORM_GEMMA, .norm_placement = NORM_AROUND,
     .qk_norm = QK_NORM_HEADS_LATER, .window_rule = WINDOW_PATTERN, .window_period = 6,
     .reads_attention_bias = true, .reads_softcaps = true, .heads_divide_hidden = true,
     .scaled_embedding = true, .rope_per_layer_type = true, GEMMA_KEYS,
     .defaults = {.vocab = 262208, .inner = 9216, .heads = 8, .kv_heads = 4, .head_dim = 256,
                  .max_positions = 131072, .window = 4096, .activation = "gelu_pytorch_tanh",
                  .hidden = 2304, .layers = 26, .tied = true}},
    {.type = "phi3", .fused_projections = true, .window_rule = WINDOW_EVERY_LAYER,
     .defaults = {.vocab = 32064, .inner = 8192, .heads = 32, .max_positions = 4096,
                  .activation = "silu", .rotary_share = 1}},
    {.type = "olmo2", .norm = NORM_OLMO, .norm_placement = NORM_AFTER, .qk_norm = QK_NORM_WHOLE,
     .reads_attention_bias = true, .rope_in_fp32 = true,
     .defaults = {.vocab = 50304, .inner = 11008, .heads = 32, .max_positions = 2048,
                  .activation = "silu"}},
    {.type = "granite", .reads_attention_bias = true, .reads_mlp_bias = true, .multipliers = true,
     .defaults = {.vocab = 32000, .inner = 11008, .heads = 32, .max_positions = 2048,
                  .activation = "silu"}},
    {.type = "gpt2", .layout = LAYOUT_GPT2, .heads_divide_hidden = true,
     .keys = {.hidden = "n_embd", .layers = "n_layer", .heads = "n_head", .inner = "n_inner",
              .positions = "n_positions", .activation = "activation_function"},
     .defaults = {.vocab = 50257, .heads = 12, .max_positions = 1024, .activation = "gelu_new",
                  .dropout = 0.1, .tied = true}},
    {.type = "ministral3", .window_rule = WINDOW_EVERY_LAYER, .scaled_queries = true,
     .defaults = {.hidden = 4096, .layers = 34, .vocab = 131072, .inner = 14336, .heads = 32,
                  .kv_heads = 8, .head_dim = 128, .max_positions = 262144, .activation = "silu"}},

    {.type = "mixtral", .window_rule = WINDOW_EVERY_LAYER,
     .experts = {ROUTE_MIXTRAL, .count_key = "num_local_experts", .count = 8, .active = 2,
                 .normalizes = true},
     .defaults = {.vocab = 32000, .inner = 14336, .heads = 32, .kv_heads = 8,
                  .max_positions = 131072, .activation = "silu"}},
    {.type = "qwen3_moe", .reads_attention_bias = true, .qk_norm = QK_NORM_HEADS,
     .window_rule = WINDOW_IF_ASKED,
     .experts = {ROUTE_QWEN, .count_key = "num_experts", .count = 128, .active = 8, .inner = 768,
                 .reads_normalizes = true},
     .defaults = {.vocab = 151936, .inner = 6144, .heads = 32, .kv_heads = 4,
                  .max_positions = 32768, .window = 4096, .activation = "silu"}},
    {.type = "gpt_oss", .norm = NORM_OLMO, .window_rule = WINDOW_PATTERN, .window_period = 2,
     .rope = ROPE_HALVES, .reads_attention_bias = true, .attention_sinks = true,
     .experts = {ROUTE_GPT_OSS, .count_key = "num_local_experts", .count = 128, .active = 4},
     .defaults = {.vocab = 201088, .inner = 2880, .heads = 64, .kv_heads = 8, .head_dim = 64,
                  .max_positions = 131072, .window = 128, .activation = "silu",
                  .attention_bias = true}},
    {.type = "deepseek_v2", .latent_attention = true, .rope = ROPE_COMPLEX, .rope_in_fp32 = true,
     .reads_attention_bias = true, .reads_mlp_bias = true, .heads_divide_hidden = true,
     .experts = {ROUTE_DEEPSEEK_V2, SHARED_AFTER, "n_routed_experts", .count = 64, .inner = 1407,
                 .shared_count = 2},
     .defaults = {.vocab = 102400, .inner = 11008, .heads = 32, .max_positions = 2048,
                  .activation = "silu"}},
    {.type = "deepseek_v3", .latent_attention = true, .rope = ROPE_INTERLEAVED,
     .reads_attention_bias = true,
     .experts = {ROUTE_DEEPSEEK_V3, SHARED_AFTER, "n_routed_experts", .count = 256, .active = 8,
                 .inner = 2048, .shared_count = 1, .dense_layers = 3, .groups = 8,
                 .normalizes = true, .reads_normalizes = true},
     .defaults = {.vocab = 129280, .inner = 18432, .heads = 128, .max_positions = 4096,
                  .activation = "silu"}},
    {.type = "nemotron_h", .layout = LAYOUT_NEMOTRON, .rope = ROPE_NONE, .reads_mlp_bias = true,
     .keys = {.activation = "mlp_hidden_act"},
     .experts = {ROUTE_DEEPSEEK_V3, SHARED_AFTER, "n_routed_experts", .count = 8, .active = 2,
                 .inner = 7688, .shared_inner = 7688, .groups = 1, .normalizes = true,
                 .reads_normalizes = true},
     .defaults = {.vocab = 131072, .inner = 21504, .heads = 32, .kv_heads = 8, .head_dim = 128,
                  .max_positions = 4096, .activation = "relu2"}},

    {.type = "qwen2_vl_text", QWEN2_VL_TEXT},
    {.type = "qwen2_5_vl_text", QWEN2_VL_TEXT},
    {.type = "qwen3_vl_text", .reads_attention_bias = true, .qk_norm = QK_NORM_HEADS,
     .rope_per_sample = true,
     .defaults = {.hidden = 4096, .layers = 32, .vocab = 151936, .inner = 22016, .heads = 32,
                  .kv_heads = 32, .head_dim = 128, .max_positions = 128000, .activation = "silu"}},
    {.type = "qwen3_5_text", QWEN3_5_TEXT,
     .defaults = {.hidden = 4096, .layers = 32, .vocab = 248320, .inner = 12288, .heads = 16,
                  .kv_heads = 4, .head_dim = 256, .max_positions = 32768, .activation = "silu",
                  .rotary_share = 0.25}},
    {.type = "qwen3_5_moe_text", QWEN3_5_TEXT,
     .experts = {ROUTE_QWEN, SHARED_GATED, "num_experts", .count = 256, .active = 8, .inner = 512,
                 .shared_inner = 512, .normalizes = true},
     .defaults = {.hidden = 2048, .layers = 40, .vocab = 248320, .heads = 16, .kv_heads = 2,
                  .head_dim = 256, .max_positions = 32768, .activation = "silu",
                  .rotary_share = 0.25}},
    {.type = "gemma4_text", .layout = LAYOUT_GEMMA4, .norm = NORM_GEMMA4,
     .window_rule = WINDOW_PATTERN, .window_period = 6, .reads_attention_bias = true,
     .reads_softcaps = true, .scaled_embedding = true, .rope_per_layer_type = true, GEMMA_KEYS,
     .experts = {ROUTE_GEMMA, .count_key = "num_experts", .normalizes = true},
     .defaults = {.hidden = 2304, .layers = 30, .vocab = 262144, .inner = 9216, .heads = 8,
                  .kv_heads = 4, .head_dim = 256, .max_positions = 131072, .window = 512,
                  .activation = "gelu_pytorch_tanh", .tied = true}},

    {.type = "bert", .layout = LAYOUT_BERT, .heads_divide_hidden = true,
     .defaults = {.vocab = 30522, .inner = 3072, .heads = 12, .max_positions = 512,
                  .activation = "gelu", .dropout = 0.1, .tied = true}},
    {.type = "vit", .layout = LAYOUT_VIT,
     .defaults = {.inner = 3072, .heads = 12, .max_positions = 1, .activation = "gelu"}},
    {.type = "t5", .layout = LAYOUT_T5, .norm = NORM_T5,
     .keys = {.hidden = "d_model", .layers = "num_layers", .heads = "num_heads",
              .head_dim = "d_kv", .inner = "d_ff", .positions = "n_positions"},
     .defaults = {.vocab = 32128, .inner = 2048, .heads = 8, .head_dim = 64, .max_positions = 512,
                  .dropout = 0.1, .tied = true}},
};

static const wrapper wrappers[] = {
    {"gemma3", "gemma3_text", TOWER_SIGLIP, .tied = true},
    {"gemma4", "gemma4_text", TOWER_GEMMA4, .tied = true},
    {"mistral3", "mistral", TOWER_PIXTRAL, .tied = true, .reads_text_type = true},
    {"qwen2_vl", "qwen2_vl_text", TOWER_QWEN2, .may_be_flat = true},
    {"qwen2_5_vl", "qwen2_5_vl_text", TOWER_QWEN2_5, .may_be_flat = true},
    {"qwen3_vl", "qwen3_vl_text", TOWER_QWEN3, .tied = false},
    {"qwen3_5", "qwen3_5_text", TOWER_QWEN3_5, .tied = false},
    {"qwen3_5_moe", "qwen3_5_moe_text", TOWER_QWEN3_5, .tied = false},
};
/* clang-format on */

const family *family_named(const char *type)
{
    for (size_t i = 0; i < COUNT(families); i++)
        if (strcmp(families[i].type, type) == 0)
            return &families[i];
    return NULL;
}

const wrapper *wrapper_named(const char *type)
{
    for (size_t i = 0; i < COUNT(wrappers); i++)
        if (strcmp(wrappers[i].type, type) == 0)
            return &wrappers[i];
    return NULL;
}

void family_names(char *list, size_t size)
{
    list[0] = '\0';
    for (size_t i = 0; i < COUNT(families); i++)
        if (!strstr(families[i].type, "_text"))
            append_item(list, size, ", ", families[i].type);
    for (size_t i = 0; i < COUNT(wrappers); i++)
        append_item(list, size, ", ", wrappers[i].type);
}
