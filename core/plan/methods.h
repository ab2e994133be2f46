/* What a plan assumes of how several GPUs, offloading and each task are done. */
#pragma once

#include "plan/plan.h"

void note_methods(plan *p);
