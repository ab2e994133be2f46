#pragma once

#include "plan/plan.h"

/* The plan's step as a trace file has it. `*text` is the caller's to free, also on failure. */
trainfit_status export_trace(const plan *p, char **text, trainfit_error *err);
