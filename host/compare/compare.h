#pragma once

#include "host/compare/comparison.h"

/* Adds what it assumes to the usage's notes. `out->causes` is the caller's to free. */
void compare_run(const forecast *f, usage *u, double given_step_seconds, comparison *out);
