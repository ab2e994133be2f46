/* A plan's time, energy and cost. */
#pragma once

#include "plan/plan.h"

trainfit_status fill_speed(planner *search, plan *p);
