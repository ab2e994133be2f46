/* Which parameters a quantized checkpoint holds quantized. */
#pragma once

#include "torch/graph.h"

/* Whether the job loads the checkpoint as it is. Full tuning needs the original weights, and so
 * does a --quant that is not the checkpoint's, unless bitsandbytes stored it. */
bool loads_as_stored(const model *m, const job *j);

/* Settles the kind of each of the model's parameters, from `first` on. */
void adopt_stored_format(graph *g, const model *m, parameter *first);
