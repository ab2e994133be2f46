/* The decoder that most families have: attention and an MLP in each layer, as their style says. */
#pragma once

#include "networks/causal.h"

decoder_builder new_standard_decoder;
