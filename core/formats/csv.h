/* Rows of CSV, with any separator and line ending. */
#pragma once

#include "base/common.h"

enum { CSV_COLUMNS = 64, CSV_CELL = 512 }; /* beyond which the rest is dropped */

/* A place in a text. A copy reads on from there by itself. */
typedef struct {
    const char *rest;
    char separator;
    int line;
    char *scratch; /* with room for the longest cell and two bytes more */
    size_t scratch_size;
} csv;

/* The start of a text, with commas. Its scratch is the caller's to free; NULL if memory ran out. */
csv csv_open(const char *text);

/* Reads a row's trimmed cells into `text`, as far as there is room, and gives their number: 0 at
 * the end. Each of the `most` cells that the row lacks is "". */
int csv_cells(csv *in, char *text, size_t size, const char **cells, int most);

typedef struct {
    char text[CSV_COLUMNS * CSV_CELL];
    const char *cell[CSV_COLUMNS];
    int count, line;
} csv_row;

/* False at the end. */
bool csv_next(csv *in, csv_row *out);
