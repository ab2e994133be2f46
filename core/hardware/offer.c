#include "hardware/offer.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/strings.h"

enum { NAME = 128 };
static const char digits[] = "0123456789";
static const char *const forms[] = {"sxm", "pcie", "nvl"};

const char *form_named(const char *text)
{
    for (size_t i = 0; i < COUNT(forms); i++) {
        size_t length = strlen(forms[i]);
        if (strncasecmp(text, forms[i], length) == 0 &&
            !text[length + strspn(text + length, digits)])
            return forms[i];
    }
    return "";
}

/* The length of the "x" at `text`, with the spaces around it; or 0. */
static size_t times_length(const char *text)
{
    size_t length = strspn(text, " ");
    size_t sign = text[length] && strchr("xX*:", text[length]) ? 1 : 0;
    sign = strncmp(text + length, "×", strlen("×")) == 0 ? strlen("×") : sign;
    return sign ? length + sign + strspn(text + length + sign, " ") : 0;
}

/* Takes the 8 out of "8x H100" or "H100 x8"; 0 if there is none. */
static double take_count(char *name)
{
    size_t length = strspn(name, digits);
    if (length && length < 3 && times_length(name + length)) {
        double count = strtod(name, NULL);
        const char *rest = name + length + times_length(name + length);
        memmove(name, rest, strlen(rest) + 1);
        return count;
    }
    for (char *at = name; *at; at++) {
        const char *number = at + times_length(at);
        length = strspn(number, digits);
        if (number > at && length && length < 3 && !number[length]) {
            *at = '\0';
            return strtod(number, NULL);
        }
    }
    return 0;
}

typedef struct {
    char model[NAME];
    const char *form;
    double gb;
} name_parts;

static name_parts split_name(const char *name)
{
    static const char gaps[] = " -_(),";
    name_parts parts = {.form = ""};
    for (name += strspn(name, gaps); *name; name += strspn(name, gaps)) {
        char word[NAME];
        size_t length = strcspn(name, gaps);
        copy_string(word, length + 1, name);
        const char *unit = name + strspn(name, digits);
        unit += unit > name && *unit == ' ';
        char letters[NAME];
        copy_string(letters, strcspn(unit, gaps) + 1, unit);
        if (unit > name && position_in("GB|gb|GiB|G|g", letters) >= 0) {
            parts.gb = strtod(name, NULL);
            length = (size_t)(unit - name) + strlen(letters);
        } else if (*form_named(word)) {
            parts.form = form_named(word);
        } else {
            append_item(parts.model, sizeof parts.model, " ", word);
        }
        name += length;
    }
    return parts;
}

/* Lists round sizes, or take off what ECC uses: 22.5 for 24, 192 for 180. */
static bool has_size(const gpu *g, double gb)
{
    return gb == 0 || fabs((double)g->nominal_gb - gb) <= 0.1 * gb;
}

static bool has_form(const gpu *g, const char *form)
{
    for (size_t i = 0; i < COUNT(forms) && *form; i++)
        if (strstr(g->id, forms[i]))
            return strcmp(forms[i], form) == 0;
    return true;
}

static const gpu *find_card(const catalogue *c, const char *name, const char *form, double gb,
                            notes *said)
{
    const gpu *g = NULL;
    int64_t bytes = (int64_t)(fmin(gb, 1e6) * (double)GIB);
    if (catalogue_find(c, name, bytes, &g, NULL, NULL) != TRAINFIT_OK || !has_size(g, gb) ||
        !has_form(g, form))
        return NULL;
    if (gb == 0 && !*form) /* which variant a bare name was taken for */
        catalogue_find(c, name, 0, &g, said, NULL);
    return g;
}

offer offer_named(const catalogue *c, const char *name, const char *form, double gb, notes *said)
{
    char card[NAME];
    copy_string(card, sizeof card, name);
    offer o = {.count = take_count(card)};
    o.gpu = find_card(c, card, form, gb, said);
    name_parts parts = split_name(card);
    if (o.gpu || !*parts.model || (*form && *parts.form && strcmp(form, parts.form) != 0))
        return o;
    form = *form ? form : parts.form;
    char formed[NAME + 8];
    snprintf(formed, sizeof formed, "%s %s", parts.model, form);
    const char *const spellings[] = {formed, parts.model};
    for (size_t i = 0; i < COUNT(spellings) && !o.gpu; i++) {
        const gpu *g = find_card(c, spellings[i], form, parts.gb > 0 ? parts.gb : gb, said);
        o.gpu = g && has_size(g, gb) ? g : NULL;
    }
    return o;
}
