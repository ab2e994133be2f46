/* torchtune's TransformerDecoder, which has its own norms, rotation and attention. */
#pragma once

#include "networks/causal.h"

/* Whether it is the same as transformers' model but for those. */
bool has_torchtune_decoder(const model *m);

decoder_builder new_torchtune_decoder;
