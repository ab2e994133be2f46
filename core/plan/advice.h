#pragma once

#include "plan/plan.h"

/* Says what takes the room in a job that does not fit. */
void give_advice(plan *p);

/* Also a job that only might not fit, if some change can make it sure. */
bool needs_remedy(const plan *p);
