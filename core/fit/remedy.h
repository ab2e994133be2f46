/* What a plan that does not fit says to change. */
#pragma once

#include "fit/changes.h"
#include "plan/plan.h"

/* Adds the first of `fit`'s candidates to the advice. `out` must be zeroed, stays so if there is
 * none or the job fits, and its lines are the caller's to free. */
trainfit_status find_remedy(const basis *b, plan *p, change_list *out, trainfit_error *err);
