/* A result as one HTML page, which has no script and asks for nothing else. */
#pragma once

#include "fit/fit.h"
#include "plan/plan.h"
#include "report/text_writer.h"

/* `given` is the job that the plan was made from. Fills in the plan's explanation. */
trainfit_status write_plan_page(plan *p, const job *given, text_writer *w, trainfit_error *err);
trainfit_status write_fit_page(const fit_search *f, text_writer *w, trainfit_error *err);
