/* Which parameters a quantized checkpoint holds quantized. */
#pragma once

#include "model/model.h"
#include "torch/graph.h"

/* Settles the kind of each of the model's parameters, from `first` on. */
void adopt_stored_format(graph *g, const model *m, parameter *first);
