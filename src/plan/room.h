/* Spares a replay where another has shown that there is room to spare. */
#pragma once

#include "plan/planner.h"

/* As planner_fits. */
trainfit_status fits_by_comparison(planner *p, const hardware *h, int64_t batch, bool *fits);
