/* The words that `fit`'s text and its page share. */
#pragma once

#include "fit/fit.h"
#include "plan/plan.h"
#include "report/text_writer.h"

void fit_verdict_text(const fit_search *f, text_writer *w);

/* Empty for those that are as asked. */
const char *candidates_title(candidate_kind kind);

/* Its hardware, cost, speed and memory, between commas. `p` is its plan. */
void list_figures(const fit_search *f, const candidate *c, const plan *p, char *list, size_t size);
