/* Rows of other people's CSV: RFC 4180, with any separator and line ending. */
#pragma once

#include "base/common.h"

enum { CSV_COLUMNS = 64, CSV_CELL = 512 }; /* beyond which the rest is dropped */

typedef struct {
    char cell[CSV_COLUMNS][CSV_CELL];
    int count, line;
} csv_row;

typedef struct {
    const char *rest;
    char separator;
    int line;
} csv;

/* False at the end. Cells are trimmed. */
bool csv_next(csv *in, csv_row *out);
