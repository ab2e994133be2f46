/* The names of data/aliases.csv. */
#pragma once

#include "formats/table.h"
#include "model/model.h"

extern const char data_aliases[];

/* Moves `row` to the alias with that whole name, in any case. */
bool find_alias(const char *name, table *row);

trainfit_status aliased_model(const table *row, const char *name, model *m, notes *said,
                              trainfit_error *err);
