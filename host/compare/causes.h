/* Why a run and its plan differ, as far as the record shows it. */
#pragma once

#include "host/compare/comparison.h"
#include "host/compare/evidence.h"

/* From the rows of `c`, into its causes. */
void find_causes(const forecast *f, const usage *u, const evidence *e, comparison *c);
