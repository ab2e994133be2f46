/* The shape that a bare size such as "7b" stands for. */
#pragma once

#include "model/model.h"

/* A Llama-style decoder with about that many parameters. */
trainfit_status model_of_size(const char *target, double parameters, model *m, notes *said,
                              trainfit_error *err);
