#pragma once

#include "plan/fit/changes.h"
#include "plan/plan.h"

/* Says what takes the room in a job that does not fit. */
void give_advice(plan *p);

/* For such a job, adds the first of `fit`'s candidates to the advice. `out` must be zeroed, stays
 * so if there is none, and its lines are the caller's to free. */
trainfit_status find_remedy(const basis *b, plan *p, change_list *out, trainfit_error *err);
