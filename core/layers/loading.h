/* from_pretrained and get_peft_model: the order in which weights reach the device. */
#pragma once

#include "torch/parameters.h"

/* Allocates those from `first` on, and counts them into the program's inventory. */
void load_parameters(graph *g, parameter *first);
