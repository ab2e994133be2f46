#include "hardware/prices.h"

#include <stdlib.h>
#include <string.h>

#include "base/strings.h"
#include "base/units.h"
#include "hardware/offer.h"
#include "hardware/price_columns.h"

enum { MOST_ROWS = 100000, LISTED = 400 };

typedef struct {
    const char *path;
    const catalogue *catalogue;
    price_columns columns;
    bool takes_spot; /* as the list has nothing else */
    double *prices;
    int priced;
    currency money;
    int money_line;
    char unknown[LISTED], unpriced[LISTED], spot[LISTED], repeated[LISTED];
    notes *said;
    trainfit_error *err;
} price_list;

static const char *cell_at(const csv_row *r, int column)
{
    return column == NO_COLUMN ? "" : r->cell[column];
}

/* The number that a cell such as "8x" or "80 GB" holds; 0 if it has none, and NAN if several. */
static double number_in(const char *cell)
{
    char digits[CSV_CELL];
    double number = 0;
    const char *start = cell + strcspn(cell, "0123456789");
    size_t length = strspn(start, "0123456789.,");
    copy_string(digits, length + 1, start);
    char *comma = strchr(digits, ',');
    if (comma && strlen(comma) == 4)
        memmove(comma, comma + 1, strlen(comma));
    else if (comma)
        *comma = '.';
    return length && (strpbrk(start + length, "0123456789") || !parse_number(digits, &number))
               ? NAN
               : number;
}

/* The same, but NAN for a name such as "H100". */
static double count_in(const char *cell)
{
    double count = number_in(cell);
    return count > 0 && strcspn(cell, "0123456789") > strspn(cell, "xX× ") ? NAN : count;
}

static double gigabytes_in(const char *cell, const char *title)
{
    const double most_gb = 4096; /* beyond any machine's, so that a bare 81920 is in MiB */
    double size = number_in(cell);
    const char *unit = has_word(cell, "g|gb|gib|mb|mib") ? cell : title;
    return has_word(unit, "mb|mib") || size >= most_gb ? size / 1024 : size;
}

static void list_row(char list[LISTED], const csv_row *r, const char *name, const char *detail)
{
    char item[160];
    snprintf(item, sizeof item, "%.60s%s%.30s (line %d)", *name ? name : "no name",
             *detail ? ", " : "", detail, r->line);
    if (strlen(list) + strlen(item) + sizeof ", , and more" <= LISTED && !strstr(list, "and more"))
        append_item(list, LISTED, ", ", item);
    else if (!strstr(list, "and more"))
        append_item(list, LISTED, ", ", "and more");
}

/* A memory column may give one GPU's or the whole machine's; a plain "memory" may be the host's. */
static trainfit_status read_offer(const price_list *l, const csv_row *r, offer *out)
{
    const price_columns *at = &l->columns;
    const char *name = r->cell[at->name];
    const char *form = "";
    for (int i = 0; i < r->count && !*form; i++)
        form = form_named(r->cell[i]);
    *out = offer_named(l->catalogue, name, form, 0, NULL);
    double count = count_in(cell_at(r, at->count));
    if (out->gpu && (isnan(count) || (count > 0 && out->count > 0 && count != out->count)))
        return refuse(l->err, "%s:%d: '%s' is not clearly the number of GPUs in '%s'; give one",
                      l->path, r->line, cell_at(r, at->count), name);
    count = count > 0 ? count : out->count;

    double gb = gigabytes_in(cell_at(r, at->memory), at->memory_title);
    bool total = has_word(at->memory_title, "total") && count > 1;
    const gpu *each = gb > 0 && !total ? offer_named(l->catalogue, name, form, gb, NULL).gpu : NULL;
    const gpu *shared = gb > 0 && count > 1 && !has_word(at->memory_title, "per|each|/")
                            ? offer_named(l->catalogue, name, form, gb / count, NULL).gpu
                            : NULL;
    if (each && shared && each != shared)
        return refuse(l->err,
                      "%s:%d: '%s' may be the memory of each GPU or of all; title its column "
                      "'VRAM per GPU' or 'total VRAM'",
                      l->path, r->line, r->cell[at->memory]);
    if (each || shared || (gb != 0 && at->memory_is_gpus))
        out->gpu = each ? each : shared;
    else
        offer_named(l->catalogue, name, form, 0, l->said); /* which notes the variant */
    out->count = count;
    return TRAINFIT_OK;
}

static trainfit_status read_amount(const price_list *l, const csv_row *r, double *amount,
                                   price_terms *terms)
{
    const price_columns *at = &l->columns;
    const char *cell = r->cell[at->price];
    if (!parse_price(cell, amount, terms))
        return refuse(l->err, "%s:%d: '%s' is not clearly a price; write it like 2.49", l->path,
                      r->line, cell);
    if (!add_terms(terms, &at->terms))
        return refuse(l->err, "%s:%d: '%s' is not in the units of its column, '%s'; mend one",
                      l->path, r->line, cell, at->price_title);
    const char *const units[] = {cell_at(r, at->unit), cell_at(r, at->money)};
    for (size_t i = 0; i < COUNT(units); i++) {
        char text[CSV_CELL + 8];
        snprintf(text, sizeof text, "%s%s", terms_in(units[i]).says_price ? "" : "per ", units[i]);
        price_terms more = terms_in(*units[i] ? text : "");
        if (*more.rest || !add_terms(terms, &more))
            return refuse(l->err,
                          "%s:%d: '%s' is not a known unit or currency, or not that of '%s'; write "
                          "it like hour or USD",
                          l->path, r->line, units[i], cell);
    }
    terms->per = terms->per ? terms->per : at->above.per;
    terms->cents |= at->above.cents;
    const period *billed = terms_in(cell_at(r, at->billing)).per;
    if (!terms->per && billed && billed->hours != 1)
        return refuse(l->err,
                      "%s:%d: '%s' may be for an hour or for a %s; say which in its title, like "
                      "'price per hour'",
                      l->path, r->line, cell, billed->name);
    return TRAINFIT_OK;
}

static trainfit_status keep_one_currency(price_list *l, const csv_row *r, currency money)
{
    if (!add_currency(&l->money, money))
        return refuse(l->err, "%s:%d: this price is in %s and line %d's in %s; use one currency",
                      l->path, r->line, money.code ? money.code : money.sign, l->money_line,
                      l->money.code ? l->money.code : l->money.sign);
    if (money.code || (money.sign && !l->money_line))
        l->money_line = r->line;
    return TRAINFIT_OK;
}

/* For an hour of one of the row's `count` GPUs, which is 0 if it does not say. */
static trainfit_status read_price(price_list *l, const csv_row *r, double count, double *price)
{
    const char *cell = r->cell[l->columns.price];
    price_terms terms;
    TRY(read_amount(l, r, price, &terms));
    TRY(keep_one_currency(l, r, terms.money));
    if (terms.per && isnan(terms.per->hours))
        return refuse(l->err,
                      "%s:%d: '%s' is for a %s, which is paid however long the run is; give a "
                      "price per hour",
                      l->path, r->line, cell, terms.per->name);
    if (count > 1 && !terms.basis)
        return refuse(l->err,
                      "%s:%d: '%s' may be for one GPU or for all %g; title its column 'price per "
                      "GPU' or 'price per machine'",
                      l->path, r->line, cell, count);
    if (count == 0 && terms.basis == FOR_A_MACHINE)
        return refuse(l->err,
                      "%s:%d: '%s' is for a machine, with no number of GPUs; add a column 'GPU "
                      "count', or title it 'price per GPU'",
                      l->path, r->line, cell);
    if (terms.basis == FOR_A_MACHINE && count > 1) {
        *price /= count;
        add_note(l->said, NOTE_ASSUMPTION, "price_per_machine",
                 "A machine's price is divided among its GPUs, as if each could be rented alone.");
    }
    if (terms.per && terms.per->hours != 1) {
        *price /= terms.per->hours;
        add_note(l->said, NOTE_ASSUMPTION, "price_unit",
                 "Prices for a %s are turned into prices for an hour.", terms.per->name);
    }
    if (terms.cents) {
        *price /= 100;
        add_note(l->said, NOTE_ASSUMPTION, "price_unit", "Prices in cents are divided by 100.");
    }
    return TRAINFIT_OK;
}

static bool is_spot_or_reserved(const price_columns *at, const csv_row *r)
{
    if (at->spot != NO_COLUMN &&
        (has_word(r->cell[at->spot], "yes|y|true") || strcmp(r->cell[at->spot], "1") == 0))
        return true;
    for (int i = 0; i < r->count; i++)
        if (has_word(r->cell[i], "spot|preemptible|interruptible|reserved|committed") &&
            !has_word(r->cell[i], "no|non|not|demand|available"))
            return true;
    return false;
}

static trainfit_status read_row(price_list *l, const csv_row *r)
{
    const price_columns *at = &l->columns;
    const char *name = r->cell[at->name];
    const char *cell = r->cell[at->price];
    offer o;
    if (!*name && !*cell)
        return TRAINFIT_OK;
    TRY(read_offer(l, r, &o));
    if (!o.gpu || o.count != floor(o.count)) { /* a slice is not the card */
        list_row(l->unknown, r, name, cell_at(r, o.gpu ? at->count : at->memory));
        return TRAINFIT_OK;
    }
    if (r->count > at->width && *r->cell[at->width])
        return refuse(l->err, "%s:%d: more cells than columns; put a price with a comma in quotes",
                      l->path, r->line);
    if (!strpbrk(cell, "0123456789")) {
        list_row(l->unpriced, r, name, cell);
        return TRAINFIT_OK;
    }
    if (!l->takes_spot && is_spot_or_reserved(at, r)) {
        list_row(l->spot, r, name, "");
        return TRAINFIT_OK;
    }
    double price = 0;
    TRY(read_price(l, r, o.count, &price));
    double *kept = &l->prices[o.gpu - l->catalogue->gpus];
    if (!isnan(*kept) && *kept != price)
        list_row(l->repeated, r, o.gpu->id, "");
    *kept = fmin(*kept, price);
    l->priced++;
    return TRAINFIT_OK;
}

static trainfit_status read_rows(price_list *l)
{
    csv_row r;
    *l->unknown = *l->unpriced = *l->spot = '\0';
    for (csv rows = l->columns.rows; csv_next(&rows, &r);)
        TRY(read_row(l, &r));
    return TRAINFIT_OK;
}

static void note_rows(const price_list *l)
{
    if (*l->unknown)
        add_note(l->said, NOTE_WARNING, "price_left_out",
                 "Left out of the prices, as no known GPU: %s.", l->unknown);
    if (*l->unpriced)
        add_note(l->said, NOTE_WARNING, "price_left_out",
                 "Left out of the prices, for want of a price: %s.", l->unpriced);
    if (*l->spot)
        add_note(l->said, NOTE_WARNING, "price_left_out",
                 "Spot and reserved prices are left out beside those on demand: %s. A list of them "
                 "alone is used.",
                 l->spot);
    if (*l->repeated)
        add_note(l->said, NOTE_ASSUMPTION, "lowest_price",
                 "A GPU with several prices has its lowest: %s.", l->repeated);
}

static trainfit_status read_table(price_list *l, csv top)
{
    int rows = 0;
    for (const char *end = top.rest; *end; end++)
        rows += *end == '\n' || (*end == '\r' && end[1] != '\n');
    if (rows > MOST_ROWS)
        return refuse(l->err,
                      "%s: more than the limit of 100,000 rows; keep those that you can rent",
                      l->path);
    TRY(find_price_columns(top, l->path, l->catalogue, &l->columns, l->said, l->err));
    TRY(read_rows(l));
    l->takes_spot = !l->priced && *l->spot;
    if (l->takes_spot)
        TRY(read_rows(l));
    if (!l->priced)
        return refuse(l->err, "%s has no price for any GPU that 'trainfit gpus' lists", l->path);
    note_rows(l);
    return TRAINFIT_OK;
}

trainfit_status read_prices(const host_services *h, const char *path, const catalogue *c,
                            double *prices, notes *said, trainfit_error *err)
{
    char *text = NULL;
    for (int32_t i = 0; i < c->count; i++)
        prices[i] = NAN;
    TRY(h->read_file(path, CONFIG_LIMIT_MIB, &text, err));
    price_list l = {.path = path, .catalogue = c, .prices = prices, .said = said, .err = err};
    csv top = csv_open(text);
    trainfit_status status = top.scratch ? read_table(&l, top) : out_of_memory(err);
    free(top.scratch);
    free(text);
    return status;
}
