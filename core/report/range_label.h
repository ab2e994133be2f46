#pragma once

#include "base/units.h"
#include "plan/plan.h"

/* The plan's range around one of its times: 1.20 to 1.63 s. */
label range_label(const plan *p, double seconds);
