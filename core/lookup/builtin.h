/* The models of data/models.csv. */
#pragma once

#include "formats/table.h"
#include "model/model.h"

/* Reads the table's current row. */
trainfit_status builtin_model(const table *row, model *m, trainfit_error *err);

/* Moves `row` to the model with that name, Hub name or Hub name without its owner, in any case. */
bool find_builtin(const char *name, table *row);

/* The built-in names that are close to a misspelt one; empty if none is. */
void nearest_builtins(const char *name, char *list, size_t size);
