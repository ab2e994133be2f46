/* Reads the catalogues of data/, which are compiled in: comma-separated, with quotes around a cell
 * that has commas, a line of column names first, and comments after '#'. */
#pragma once

#include "base/common.h"

enum { TABLE_COLUMNS = 24, TABLE_LINE = 512 };

typedef struct {
    char text[TABLE_LINE];
    const char *cell[TABLE_COLUMNS];
    int count;
} table_line;

typedef struct {
    const char *rest;
    table_line names, row;
} table;

extern const char data_gpus[], data_models[];

void table_open(table *t, const char *text);
bool table_next(table *t);

/* Passes over the rows that do not hold `word` in any case, without parsing them. */
bool table_next_with(table *t, const char *word);

/* The current row's cell in the named column; "" if it is empty. */
const char *table_cell(const table *t, const char *column);

/* The same as a number; NAN if it is empty. */
double table_number(const table *t, const char *column);
