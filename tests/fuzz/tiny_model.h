/* A model that is planned at once. Cases name its folder, "tiny". */
#pragma once

#define TINY_CONFIG                                                                                \
    "{\"model_type\":\"llama\",\"vocab_size\":64,\"hidden_size\":64,\"intermediate_size\":128,"    \
    "\"num_hidden_layers\":1,\"num_attention_heads\":2}"
