#pragma once

#include "plan/plan.h"

/* Lists the largest tensors at the replay's peak, and writes out the arithmetic of each part. */
trainfit_status explain_plan(plan *p, const simulation *s, const replay_result *run,
                             trainfit_error *err);
