#include "formats/table.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <yyjson.h>

#include "formats/csv.h"

static const char *next_line(const char *text)
{
    const char *end = strchr(text, '\n');
    return end ? end + 1 : text + strlen(text);
}

static bool read_line(const char **rest, table_line *line)
{
    char scratch[TABLE_LINE];
    csv in = {*rest, ',', .scratch = scratch, .scratch_size = sizeof scratch};
    while (*in.rest == '#' || *in.rest == '\n')
        in.rest = next_line(in.rest);
    line->count = csv_cells(&in, line->text, sizeof line->text, line->cell, TABLE_COLUMNS);
    *rest = in.rest;
    return line->count;
}

void table_open(table *t, const char *text)
{
    *t = (table){.rest = text};
    read_line(&t->rest, &t->names);
}

bool table_next(table *t)
{
    return read_line(&t->rest, &t->row);
}

bool table_next_with(table *t, const char *word)
{
    const char initial[] = {(char)tolower((unsigned char)*word),
                            (char)toupper((unsigned char)*word), 0};
    size_t length = strlen(word);
    const char *at = strpbrk(t->rest, initial);
    while (at && strncasecmp(at, word, length) != 0)
        at = strpbrk(at + 1, initial);
    while (at && at > t->rest && at[-1] != '\n')
        at--;
    t->rest = at ? at : "";
    return table_next(t);
}

const char *table_cell(const table *t, const char *column)
{
    for (int i = 0; i < t->names.count && i < t->row.count; i++)
        if (*t->names.cell[i] == *column && strcmp(t->names.cell[i], column) == 0)
            return t->row.cell[i];
    return "";
}

/* Several times as fast as strtod, and every plan reads the whole table of GPUs. */
double table_number(const table *t, const char *column)
{
    yyjson_val number;
    const char *end = yyjson_read_number(table_cell(t, column), &number, 0, NULL, NULL);
    return end && !*end ? yyjson_get_num(&number) : NAN;
}
