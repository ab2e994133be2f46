#include "device/prices.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/csv.h"
#include "base/file.h"
#include "base/strings.h"
#include "base/units.h"

enum { NONE = -1 };

static bool mentions(const char *cell, const char *words)
{
    char lower[CSV_CELL];
    char word[16];
    for (size_t i = 0; i < CSV_CELL; i++)
        lower[i] = (char)tolower((unsigned char)cell[i]);
    while (next_item(&words, '|', word, sizeof word))
        if (strstr(lower, word))
            return true;
    return false;
}

typedef struct {
    int name, price, price_columns, width;
} layout;

/* From a row of titles; or, where there is none, from a row of just a GPU and a number. */
static layout layout_of(const csv_row *r, const catalogue *c, bool *is_data)
{
    layout found = {NONE, NONE, 0, r->count};
    const gpu *g = NULL;
    *is_data = r->count >= 2 && (r->count == 2 || !*r->cell[2]) &&
               strpbrk(r->cell[1], "0123456789") &&
               catalogue_find(c, r->cell[0], 0, &g, NULL, NULL) == TRAINFIT_OK;
    if (*is_data)
        return (layout){0, 1, 1, r->count};
    for (int i = 0; i < r->count; i++) {
        if (mentions(r->cell[i], "price|cost|hour|/h|usd|eur|$")) {
            found.price = i;
            found.price_columns++;
        } else if (found.name == NONE &&
                   mentions(r->cell[i], "gpu|card|accelerator|name|model|id") &&
                   !mentions(r->cell[i], "count|gpus|mem|provider")) {
            found.name = i;
        }
    }
    return found;
}

/* "$2.49", "2,49 €". "2,490" could be either a thousand or a decimal mark. */
static bool parse_price(const char *cell, double *price)
{
    char digits[CSV_CELL];
    if (parse_number(cell, price))
        return *price >= 0;
    if (mentions(cell,
                 "#|err|sec|min|day|week|month|year")) /* "#DIV/0!" is a spreadsheet's error */
        return false;
    const char *start = cell + strcspn(cell, "-0123456789.,");
    size_t length = strspn(start, "0123456789.,");
    copy_string(digits, length + 1, start);
    char *comma = strchr(digits, ',');
    if (strpbrk(start + length, "0123456789") || (comma && strlen(comma) == 4 && *digits != '0'))
        return false;
    if (comma)
        *comma = '.';
    return parse_number(digits, price);
}

static trainfit_status read_rows(csv in, layout columns, const char *path, const catalogue *c,
                                 double *prices, notes *said, trainfit_error *err)
{
    csv_row r;
    int priced = 0;
    char unknown[400] = "";
    while (csv_next(&in, &r)) {
        const char *name = r.cell[columns.name];
        const char *cell = r.cell[columns.price];
        const gpu *g = NULL;
        double price = 0;
        if (!*name && !*cell)
            continue;
        if (!*name || catalogue_find(c, name, 0, &g, said, NULL) != TRAINFIT_OK || !*cell) {
            append_item(unknown, sizeof unknown, ", ", *name ? name : "a row with no name");
            continue;
        }
        if (r.count > columns.width && *r.cell[columns.width])
            return refuse(err, "%s:%d: more cells than columns; put a price with a comma in quotes",
                          path, r.line);
        if (!parse_price(cell, &price))
            return refuse(err, "%s:%d: '%s' is not clearly a price for an hour; write it like 2.49",
                          path, r.line, cell);
        prices[g - c->gpus] = fmin(prices[g - c->gpus], price);
        priced++;
    }
    if (*unknown)
        add_note(said, NOTE_WARNING,
                 "Left out of the prices, for want of a known GPU or a price: %s.", unknown);
    return priced ? TRAINFIT_OK
                  : refuse(err, "%s has no price for any GPU that 'trainfit gpus' lists", path);
}

static trainfit_status read_table(const char *text, const char *path, const catalogue *c,
                                  double *prices, notes *said, trainfit_error *err)
{
    enum { TITLE_ROWS = 20, MOST_ROWS = 100000 };
    int rows = 0;
    for (const char *end = text; *end; end++)
        rows += *end == '\n' || (*end == '\r' && end[1] != '\n');
    if (rows > MOST_ROWS)
        return refuse(err, "%s: more than the limit of 100,000 rows; keep those that you can rent",
                      path);
    for (const char *separator = "\t;,|"; *separator; separator++) {
        csv in = {text, *separator, 0};
        csv_row r;
        for (csv before = in; in.line < TITLE_ROWS && csv_next(&in, &r); before = in) {
            bool is_data = false;
            layout columns = layout_of(&r, c, &is_data);
            if (columns.name == NONE || columns.price == NONE)
                continue;
            if (columns.price_columns > 1)
                return refuse(err, "%s:%d: %d columns look like prices; keep one", path, r.line,
                              columns.price_columns);
            return read_rows(is_data ? before : in, columns, path, c, prices, said, err);
        }
    }
    return refuse(
        err, "%s: found no columns of GPUs and prices; give it a first row like gpu,price", path);
}

trainfit_status read_prices(const char *path, const catalogue *c, double *prices, notes *said,
                            trainfit_error *err)
{
    char *text = NULL;
    size_t length = 0;
    for (int32_t i = 0; i < c->count; i++)
        prices[i] = NAN;
    TRY(read_text_file(path, CONFIG_LIMIT_MIB, &text, &length, err));
    trainfit_status status = read_table(text, path, c, prices, said, err);
    free(text);
    return status;
}
