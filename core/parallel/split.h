/* Tensor parallelism: the part of a model that one GPU has. */
#pragma once

#include "model/model.h"
#include "spec/job.h"

trainfit_status split_model(const model *whole, const job *j, model *part, trainfit_error *err);
