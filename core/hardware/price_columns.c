#include "hardware/price_columns.h"

#include <string.h>

#include "base/strings.h"
#include "hardware/offer.h"

#define GPU_WORDS "gpu|gpus|card|cards|accelerator|accelerators"
#define MEMORY_WORDS "mem|memory|ram|vram|hbm|gb|gib|mb|mib"

enum { TITLE_ROWS = 20, SAMPLED_ROWS = 200 };

typedef enum { NOT_A_PRICE, MAY_BE_A_PRICE, A_PRICE } likeness;

static likeness price_likeness(const char *title, const price_terms *t)
{
    if (has_word(title, "storage|disk|egress|currency"))
        return NOT_A_PRICE;
    if (strcmp(t->rest, "unit") == 0) /* "unit price" is one, and "price unit" is not */
        return t->says_price && (t->per || strchr("uU", *title)) ? A_PRICE : NOT_A_PRICE;
    bool market = has_word(t->rest, "spot|demand|ondemand|preemptible|reserved");
    if (t->says_price || (t->says_rate && (market || !*t->rest)) || strstr(t->rest, "price"))
        return A_PRICE;
    return market || (!*t->rest && (t->per || has_word(title, "rate"))) ? MAY_BE_A_PRICE
                                                                        : NOT_A_PRICE;
}

/* How near it is to one GPU's price for an hour; 0 if it cannot be turned into that. */
static int directness(const price_terms *t)
{
    if (t->unclear || (t->per && isnan(t->per->hours)))
        return 0;
    return 1 + 4 * (t->basis == FOR_ONE_GPU) + (t->per ? 1 + (t->per->hours == 1) : 0);
}

typedef struct {
    int column, count;
    bool one_offer; /* they differ in their units alone */
    char titles[256];
} price_choice;

static price_choice choose_price(const csv_row *r)
{
    price_terms terms[CSV_COLUMNS];
    int ranks[CSV_COLUMNS];
    price_choice choice = {.column = NO_COLUMN, .one_offer = true};
    for (int i = 0; i < r->count; i++) {
        terms[i] = terms_in(r->cell[i]);
        likeness like = price_likeness(r->cell[i], &terms[i]);
        ranks[i] = like ? 2 * (int)like + (directness(&terms[i]) > 0) : 0;
        const int best = choice.column;
        if (like && (best == NO_COLUMN || ranks[i] > ranks[best] ||
                     (ranks[i] == ranks[best] && directness(&terms[i]) > directness(&terms[best]))))
            choice.column = i;
    }
    for (int i = 0; i < r->count && choice.column != NO_COLUMN; i++) {
        const price_terms *best = &terms[choice.column];
        currency money = best->money;
        if (ranks[i] != ranks[choice.column])
            continue;
        choice.count++;
        append_item(choice.titles, sizeof choice.titles, "', '", r->cell[i]);
        choice.one_offer &= i == choice.column || (directness(&terms[i]) < directness(best) &&
                                                   strcmp(terms[i].rest, best->rest) == 0 &&
                                                   add_currency(&money, terms[i].money));
    }
    return choice;
}

/* Of the columns whose titles allow it, the one that names the most GPUs. */
static int choose_name(const csv_row *titles, int price, csv rows, const catalogue *c)
{
    int named[CSV_COLUMNS] = {0};
    int best = NO_COLUMN;
    for (int i = 0; i < titles->count; i++)
        if (i != price && has_word(titles->cell[i], GPU_WORDS "|name|model|id|gpuname|gputype"))
            named[i] = 1;
    csv_row r;
    for (int row = 0; row < SAMPLED_ROWS && csv_next(&rows, &r); row++)
        for (int i = 0; i < titles->count; i++)
            named[i] += named[i] && offer_named(c, r.cell[i], "", 0, NULL).gpu;
    for (int i = 0; i < titles->count; i++)
        if (named[i] && (best == NO_COLUMN || named[i] > named[best]))
            best = i;
    return best;
}

static bool is_count(const char *title)
{
    return has_word(title, "count|gpus|cards|accelerators|ngpu|ngpus|gpucount|numgpus|num|number|"
                           "qty|quantity|amount|#") &&
           !has_word(title, "cpu|cpus|vcpu|vcpus|core|cores|node|nodes|available|stock|max|row") &&
           !has_word(title, MEMORY_WORDS);
}

/* A title that names GPUs beats one that does not: "GPU count" and "quantity". */
static void offer_column(const csv_row *titles, int i, int *column)
{
    if (*column == NO_COLUMN || (has_word(titles->cell[i], GPU_WORDS "|vram") &&
                                 !has_word(titles->cell[*column], GPU_WORDS "|vram")))
        *column = i;
}

static void find_others(const csv_row *titles, price_columns *out)
{
    for (int i = 0; i < titles->count; i++) {
        const char *title = titles->cell[i];
        price_terms terms = terms_in(title);
        bool of_gpu = has_word(title, GPU_WORDS "|vram|hbm");
        if (i == out->name || i == out->price || price_likeness(title, &terms) == A_PRICE)
            continue;
        if (has_word(title, MEMORY_WORDS "|size")) {
            if (!has_word(title, "bandwidth|bw|s|type|clock|disk|storage|ssd|cpu|host|system") &&
                (of_gpu || !has_word(title, "ram")))
                offer_column(titles, i, &out->memory);
        } else if (is_count(title) ||
                   (of_gpu && (has_word(title, "gpus|n|no") || (!*terms.rest && !terms.per)))) {
            offer_column(titles, i, &out->count);
        } else if (has_word(title, "currency|ccy")) {
            out->money = i;
        } else if (has_word(title, "billing|billed|term|plan|frequency|interval")) {
            out->billing = i;
        } else if (has_word(title, "unit|units|uom|period") ||
                   (!*terms.rest && !terms.per && has_word(title, "per"))) {
            out->unit = i;
        } else if (has_word(title, "spot|preemptible|interruptible")) {
            out->spot = i;
        }
    }
    if (out->memory != NO_COLUMN) {
        copy_string(out->memory_title, sizeof out->memory_title, titles->cell[out->memory]);
        out->memory_is_gpus = has_word(out->memory_title, GPU_WORDS "|vram|hbm");
    }
}

/* A heading such as "Prices in cents per minute". "Updated daily" says nothing of them. */
static void read_heading(const csv_row *r, price_terms *above)
{
    for (int i = 0; i < r->count; i++) {
        price_terms t = terms_in(r->cell[i]);
        above->cents |= t.cents;
        if (t.says_rate && (t.says_price || has_word(r->cell[i], "per|/")) &&
            !has_word(r->cell[i], "updated|billed|billing"))
            above->per = t.per;
    }
}

static bool is_bare_offer(const csv_row *r, const catalogue *c)
{
    return r->count >= 2 && !*r->cell[2] && strpbrk(r->cell[1], "0123456789") &&
           offer_named(c, r->cell[0], "", 0, NULL).gpu;
}

static trainfit_status take_titles(const csv_row *r, const price_choice *choice, const char *path,
                                   price_columns *out, notes *said, trainfit_error *err)
{
    if (r->count == CSV_COLUMNS)
        return refuse(err, "%s:%d: more than the limit of %d columns; keep those that matter", path,
                      r->line, CSV_COLUMNS - 1);
    if (!choice->one_offer)
        return refuse(err, "%s:%d: %d columns look like prices ('%s'); keep the one that you pay",
                      path, r->line, choice->count, choice->titles);
    out->width = r->count;
    out->price = choice->column;
    out->terms = terms_in(r->cell[out->price]);
    copy_string(out->price_title, sizeof out->price_title, r->cell[out->price]);
    if (out->terms.unclear)
        return refuse(err,
                      "%s:%d: the column '%s' is not clearly the price of a GPU or a machine for a "
                      "time; give it a title like 'price per GPU-hour'",
                      path, r->line, out->price_title);
    find_others(r, out);
    for (int i = 0; i < r->count; i++) {
        price_terms terms = terms_in(r->cell[i]);
        if (i != out->price && price_likeness(r->cell[i], &terms))
            add_note(said, NOTE_ASSUMPTION, "price_column", "Prices are those under '%s'.",
                     out->price_title);
    }
    return TRAINFIT_OK;
}

trainfit_status find_price_columns(csv top, const char *path, const catalogue *c,
                                   price_columns *out, notes *said, trainfit_error *err)
{
    for (const char *separator = "\t;,|"; *separator; separator++) {
        top.separator = *separator;
        csv_row r;
        bool titled_otherwise = false; /* the second column, so its numbers are no prices */
        *out = (price_columns){.rows = top};
        out->count = out->memory = out->unit = out->money = out->billing = out->spot = NO_COLUMN;
        while (out->rows.line < TITLE_ROWS && csv_next(&out->rows, &r)) {
            if (is_bare_offer(&r, c) && !titled_otherwise) {
                out->rows = top;
                out->name = 0;
                out->price = 1;
                out->width = 2;
                return TRAINFIT_OK;
            }
            price_choice choice = choose_price(&r);
            out->name = choice.column == NO_COLUMN ? NO_COLUMN
                                                   : choose_name(&r, choice.column, out->rows, c);
            if (out->name != NO_COLUMN)
                return take_titles(&r, &choice, path, out, said, err);
            read_heading(&r, &out->above);
            titled_otherwise |= r.count >= 2 && !offer_named(c, r.cell[0], "", 0, NULL).gpu &&
                                (has_word(r.cell[1], MEMORY_WORDS) || is_count(r.cell[1]));
        }
    }
    return refuse(
        err, "%s: found no columns of GPUs and prices; give it a first row like gpu,price", path);
}
