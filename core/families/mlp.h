/* A multi-layer perceptron, which is named by its widths and has no config. */
#pragma once

#include "model/model.h"

/* From "mlp:7,256,256,4", which may end in an activation: ":gelu". */
#define MLP_PREFIX "mlp:"
trainfit_status model_of_widths(const char *target, model *m, notes *said, trainfit_error *err);
