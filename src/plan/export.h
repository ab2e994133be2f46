#pragma once

#include "plan/plan.h"

/* Writes the step that the plan was made from, as a trace file. */
trainfit_status export_trace(planner *search, const plan *p, const char *path);
