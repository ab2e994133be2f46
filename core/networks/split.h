/* Tensor parallelism: the part of a model that one GPU has. */
#pragma once

#include "model/model.h"

trainfit_status split_model(const model *whole, int64_t ranks, model *part, trainfit_error *err);
