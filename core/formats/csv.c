#include "formats/csv.h"

#include <csv.h>
#include <ctype.h>
#include <string.h>

typedef struct {
    char *text, *text_end;
    const char **cells;
    int count, most;
    bool ended;
} row;

static void add_cell(void *bytes, size_t length, void *into)
{
    row *r = into;
    const char *cell = bytes;
    for (; length && (*cell == ' ' || *cell == '\t'); length--)
        cell++;
    while (length && isspace((unsigned char)cell[length - 1]))
        length--;
    if (r->count == r->most || r->text == r->text_end)
        return;
    length = (size_t)min64((int64_t)length, min64(CSV_CELL, r->text_end - r->text) - 1);
    r->cells[r->count++] = memcpy(r->text, cell, length);
    r->text[length] = '\0';
    r->text += length + 1;
}

static void end_row(int terminator, void *into)
{
    (void)terminator;
    ((row *)into)->ended = true;
}

static void *never_grow(void *buffer, size_t size)
{
    (void)buffer;
    (void)size;
    return NULL;
}

csv csv_open(const char *text)
{
    return (csv){text, ',', .scratch = malloc(strlen(text) + 2), .scratch_size = strlen(text) + 2};
}

int csv_cells(csv *in, char *text, size_t size, const char **cells, int most)
{
    if (!*in->rest)
        return 0;
    row r = {.text_end = text + size, .cells = cells, .most = most};
    r.text = text;
    /* On the caller's buffer libcsv allocates nothing, so reading cannot fail. */
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)in->separator);
    csv_set_realloc_func(&parser, never_grow);
    parser.entry_buf = (unsigned char *)in->scratch;
    parser.entry_size = in->scratch_size;
    /* After "a" b, libcsv would read on for lines; but a row ends where its quotes pair up. */
    bool quoted = false;
    do {
        size_t length = strcspn(in->rest, "\r\n");
        length += in->rest[length] != '\0';
        csv_parse(&parser, in->rest, length, add_cell, end_row, &r);
        for (size_t i = 0; !r.ended && i < length; i++)
            quoted ^= in->rest[i] == '"';
        in->rest += length + (strncmp(in->rest + length - 1, "\r\n", 2) == 0);
        in->line++;
    } while (*in->rest && !r.ended && quoted);
    csv_fini(&parser, add_cell, end_row, &r);
    for (int i = r.count; i < most; i++)
        cells[i] = "";
    return r.count ? r.count : 1;
}

bool csv_next(csv *in, csv_row *out)
{
    out->line = in->line + 1;
    out->count = csv_cells(in, out->text, sizeof out->text, out->cell, CSV_COLUMNS);
    return out->count;
}
