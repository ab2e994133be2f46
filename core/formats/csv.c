#include "formats/csv.h"

#include <ctype.h>
#include <string.h>

static void trim(char *text)
{
    size_t start = strspn(text, " \t");
    size_t length = strlen(text + start);
    while (length && isspace((unsigned char)text[start + length - 1]))
        length--;
    memmove(text, text + start, length);
    text[length] = '\0';
}

bool csv_next(csv *in, csv_row *out)
{
    if (!*in->rest)
        return false;
    memset(out, 0, sizeof *out);
    out->line = ++in->line;
    size_t length = 0;
    for (bool quoted = false; *in->rest && (quoted || !strchr("\r\n", *in->rest)); in->rest++) {
        char c = *in->rest;
        in->line += c == '\n';
        bool doubled_quote = quoted && c == '"' && in->rest[1] == '"';
        in->rest += doubled_quote;
        if (c == '"' && !doubled_quote) {
            quoted = !quoted;
        } else if (c == in->separator && !quoted) {
            bool has_room = out->count < CSV_COLUMNS - 1;
            out->count += has_room;
            length = has_room ? 0 : CSV_CELL;
        } else if (length < CSV_CELL - 1) {
            out->cell[out->count][length++] = c;
        }
    }
    in->rest += strncmp(in->rest, "\r\n", 2) == 0 ? 2 : *in->rest != '\0';
    for (int i = 0; i <= out->count; i++)
        trim(out->cell[i]);
    out->count++;
    return true;
}
