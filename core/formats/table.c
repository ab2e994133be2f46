#include "formats/table.h"

#include <math.h>
#include <string.h>

#include "base/strings.h"
#include "base/units.h"

static bool read_line(const char **rest, table_line *line)
{
    do {
        if (!next_item(rest, '\n', line->text, sizeof line->text))
            return false;
    } while (line->text[0] == '#' || line->text[0] == '\0');

    line->count = 0;
    for (char *cell = line->text; cell && line->count < TABLE_COLUMNS;) {
        char *closing_quote = *cell == '"' ? strchr(++cell, '"') : NULL;
        line->cell[line->count++] = cell;
        if (closing_quote)
            *closing_quote = '\0';
        cell = strchr(closing_quote ? closing_quote + 1 : cell, ',');
        if (cell)
            *cell++ = '\0';
    }
    return true;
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

const char *table_cell(const table *t, const char *column)
{
    for (int i = 0; i < t->names.count && i < t->row.count; i++)
        if (*t->names.cell[i] == *column && strcmp(t->names.cell[i], column) == 0)
            return t->row.cell[i];
    return "";
}

double table_number(const table *t, const char *column)
{
    double value = 0;
    return parse_number(table_cell(t, column), &value) ? value : NAN;
}
