/* A plan's time, energy and cost. */
#pragma once

#include "plan/plan.h"

/* What the time of that step of the plan's job rests on. */
reliance reliance_of(const plan *p, const step_cost *step, const time_constants *c);

trainfit_status fill_speed(planner *search, plan *p);
