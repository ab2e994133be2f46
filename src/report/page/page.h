/* A result as one HTML page, which has no script and asks for nothing else. */
#pragma once

#include "compare/comparison.h"
#include "plan/fit/fit.h"
#include "plan/plan.h"
#include "report/text_writer.h"

/* `given` is the job that the plan was made from. Fills in the plan's explanation. */
trainfit_status write_plan_page(plan *p, const job *given, text_writer *w, trainfit_error *err);
trainfit_status write_fit_page(const fit_search *f, text_writer *w, trainfit_error *err);

/* Of a usage that has a history. `prices` is as for its text, and `c` may be NULL. */
void write_record_page(const usage *u, const job *prices, const comparison *c, text_writer *w);
