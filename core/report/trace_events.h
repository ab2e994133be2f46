/* A plan's step in Chrome's JSON trace format, which Perfetto opens. */
#pragma once

#include "plan/plan.h"
#include "report/text_writer.h"

/* Refuses a plan that has no speed. */
trainfit_status write_trace_events(const plan *p, text_writer *w, trainfit_error *err);
