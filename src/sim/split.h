/* Tensor parallelism: the part of a model that one GPU has. */
#pragma once

#include "job/job.h"
#include "model/model.h"

trainfit_status split_model(const model *whole, const job *j, model *part, trainfit_error *err);
