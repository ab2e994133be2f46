#include "hardware/price_terms.h"

#include <ctype.h>
#include <string.h>

#include "base/strings.h"
#include "base/units.h"
#include "formats/csv.h"

static const struct {
    period period;
    const char *nouns, *adverbs, *after_per;
} periods[] = {
    {{"second", 1 / 3600.0}, "sec|secs|second|seconds", "", "s"},
    {{"minute", 1 / 60.0}, "minute|minutes|mins", "", "min"},
    {{"hour", 1}, "h|hr|hrs|hour|hours|stunde|std|heure|hora", "hourly", ""},
    {{"day", 24}, "day|days", "daily", "d"},
    {{"week", 168}, "wk|week|weeks", "weekly", ""},
    {{"month", NAN}, "mo|mth|month|months|monat|mois", "monthly", "mon"},
    {{"year", NAN}, "yr|year|years|annum", "yearly|annual|annually", "y"},
};

static const struct {
    currency money;
    const char *words;
} currencies[] = {
    {{"$", NULL}, "$|dollar|dollars"},
    {{"$", "USD"}, "usd"},
    {{"$", "CAD"}, "cad"},
    {{"$", "AUD"}, "aud"},
    {{"$", "NZD"}, "nzd"},
    {{"$", "SGD"}, "sgd"},
    {{"$", "HKD"}, "hkd"},
    {{"$", "TWD"}, "twd"},
    {{"$", "BRL"}, "brl"},
    {{"€", "EUR"}, "€|eur|euro|euros"},
    {{"£", "GBP"}, "£|gbp"},
    {{"¥", NULL}, "¥|￥"},
    {{"¥", "CNY"}, "cny|rmb|yuan|元"},
    {{"¥", "JPY"}, "jpy|yen|円"},
    {{"₹", "INR"}, "₹|inr|rs"},
    {{"₩", "KRW"}, "₩|krw"},
    {{"₽", "RUB"}, "₽|rub"},
    {{"kr", NULL}, "kr"},
    {{"kr", "SEK"}, "sek"},
    {{"kr", "NOK"}, "nok"},
    {{"kr", "DKK"}, "dkk"},
    {{"Fr", "CHF"}, "chf"},
    {{"zł", "PLN"}, "pln"},
    {{"Kč", "CZK"}, "czk"},
};

static bool is_among(const char *words, const char *word)
{
    return position_in(words, word) >= 0;
}

/* Before the P of "spotPrice" and the C of "GPUCount", but not inside "GPUs" or "GiB". */
static bool starts_word(const unsigned char *c)
{
    return isupper(c[0]) && (islower(c[-1]) ? isalpha(c[1]) : islower(c[1]) && islower(c[2]));
}

static size_t word_length(const unsigned char *c)
{
    size_t length = 1;
    if (*c >= 0x80)
        while ((c[length] & 0xc0) == 0x80)
            length++;
    while (isdigit(*c) && isdigit(c[length]))
        length++;
    while (isalpha(*c) && isalpha(c[length]) && !starts_word(c + length))
        length++;
    return length;
}

bool next_word(const char **text, char word[PRICE_WORD])
{
    while (**text) {
        const unsigned char *c = (const unsigned char *)*text;
        size_t length = word_length(c);
        copy_string(word, (size_t)min64((int64_t)length + 1, PRICE_WORD), *text);
        *text += length;
        for (char *letter = word; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        if (*c >= 0x80 ? !is_among("\u00a0|\u202f|–", word) : isalnum(*c) || strchr("/$#", *c))
            return true;
    }
    return false;
}

bool has_word(const char *text, const char *words)
{
    char word[PRICE_WORD];
    while (next_word(&text, word))
        if (is_among(words, word))
            return true;
    return false;
}

bool add_currency(currency *money, currency more)
{
    if ((money->sign && more.sign && strcmp(money->sign, more.sign) != 0) ||
        (money->code && more.code && strcmp(money->code, more.code) != 0))
        return false;
    money->sign = money->sign ? money->sign : more.sign;
    money->code = money->code ? money->code : more.code;
    return true;
}

bool add_terms(price_terms *terms, const price_terms *more)
{
    if (more->unclear || (terms->per && more->per && terms->per != more->per) ||
        (terms->basis && more->basis && terms->basis != more->basis) ||
        !add_currency(&terms->money, more->money))
        return false;
    terms->per = terms->per ? terms->per : more->per;
    terms->basis = terms->basis ? terms->basis : more->basis;
    terms->cents |= more->cents;
    terms->says_price |= more->says_price;
    terms->says_rate |= more->says_rate;
    return true;
}

/* False for a word that says nothing of a price. */
static bool terms_of_word(const char *word, bool after_per, price_terms *t)
{
    for (size_t i = 0; i < COUNT(periods); i++) {
        bool adverb = is_among(periods[i].adverbs, word);
        if (adverb || is_among(periods[i].nouns, word) ||
            (after_per && is_among(periods[i].after_per, word))) {
            t->per = &periods[i].period;
            t->says_rate = adverb || after_per;
        }
    }
    for (size_t i = 0; i < COUNT(currencies); i++)
        if (is_among(currencies[i].words, word))
            t->money = currencies[i].money;
    if (is_among("each", word) || (after_per && is_among("gpu|card|accelerator", word)))
        t->basis = FOR_ONE_GPU;
    if (is_among("machine|instance|node|server|vm|host|total", word))
        t->basis = FOR_A_MACHINE;
    t->cents = is_among("cent|cents|ct|¢|pence", word);
    t->says_price = t->cents || t->money.sign || is_among("price|prices|cost|costs", word);
    return t->per || t->basis || t->says_price;
}

/* Words that may change what the number means, in a way that is not clear. */
static bool is_doubtful(const char *word)
{
    return is_among("min|k|x|gpus|thousand|thousands|milli|millicents|micros|nanos|quarterly",
                    word) ||
           strstr(word, "price") || strstr(word, "cost"); /* "pricepersec" */
}

price_terms terms_in(const char *text)
{
    price_terms all = {0};
    char word[PRICE_WORD];
    for (bool after_per = false; next_word(&text, word);) {
        price_terms one = {0};
        bool is_per = is_among("per|/|pro|par|por", word);
        if (terms_of_word(word, after_per, &one)) {
            all.unclear |= !add_terms(&all, &one);
            after_per &= one.basis != BASIS_UNSAID && !all.per; /* "per GPU-hour" */
        } else if (is_per) {
            after_per = true;
        } else if (!is_among("a|an|in|us|rate|gpu", word) && !(after_per && is_among("1", word))) {
            char next[PRICE_WORD];
            const char *rest = text;
            price_terms counted = {0}; /* "100 hours" */
            if (isdigit((unsigned char)*word) && !is_among("1", word) && next_word(&rest, next))
                terms_of_word(next, true, &counted);
            all.unclear |=
                (after_per && !all.basis) || is_doubtful(word) || counted.per || counted.basis;
            append_item(all.rest, sizeof all.rest, " ", word);
            after_per = false;
        }
    }
    return all;
}

/* The last of two kinds of mark is the decimal one. A lone comma is too, unless it may not be. */
static bool parse_amount(char *digits, double *amount)
{
    char *comma = strrchr(digits, ',');
    char *point = strrchr(digits, '.');
    if (comma && point) {
        char *grouping = comma < point ? comma : point;
        if (strspn(grouping + 1, "0123456789") != 3)
            return false;
        memmove(grouping, grouping + 1, strlen(grouping));
        comma = strchr(digits, ',');
    } else if (comma && strlen(comma) == 4 && *digits != '0') {
        return false;
    }
    if (comma)
        *comma = '.';
    return parse_number(digits, amount) && *amount >= 0;
}

bool parse_price(const char *cell, double *amount, price_terms *terms)
{
    char digits[CSV_CELL];
    char words[CSV_CELL + 1];
    size_t start = strcspn(cell, "-0123456789.,");
    size_t end = start + strspn(cell + start, "0123456789.,");
    if (tolower((unsigned char)cell[end]) == 'e' && strspn(cell + end + 1, "+-0123456789"))
        end += 1 + strspn(cell + end + 1, "+-0123456789");
    copy_string(digits, end - start + 1, cell + start);
    snprintf(words, sizeof words, "%.*s %s", (int)start, cell, cell + end);
    *terms = terms_in(words);
    return !terms->unclear && !*terms->rest && !strpbrk(words, "%0123456789") &&
           parse_amount(digits, amount);
}
