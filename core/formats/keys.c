#include "formats/keys.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/strings.h"
#include "base/units.h"
#include "formats/json_writer.h"

bool has_key(const key_reader *r, const char *key)
{
    return json_member(r->object, key);
}

json_value *key_value(const key_reader *r, const char *key)
{
    return json_get(r->object, key);
}

void bad_key(key_reader *r, const char *key, const char *wanted)
{
    if (r->status != TRAINFIT_OK)
        return;
    char *found = json_print(key_value(r, key), false);
    r->status = found ? refuse(r->err, "%s: %s is %.60s; it must be %s", r->source, key,
                               has_key(r, key) ? found : "missing", wanted)
                      : out_of_memory(r->err);
    free(found);
}

/* A number, also in quotes as some editors and converters leave it; otherwise NAN. */
static double number_of(json_value *value)
{
    double number = NAN;
    if (json_is(value, JSON_STRING))
        return parse_number(json_text(value), &number) ? number : NAN;
    return json_number(value);
}

int64_t whole_key(key_reader *r, const char *key, int64_t least, int64_t fallback)
{
    if (!has_key(r, key))
        return fallback;
    double number = number_of(key_value(r, key));
    if (number >= (double)least && number <= MAX_DIMENSION && number == floor(number))
        return (int64_t)number;
    bad_key(r, key,
            least ? "a whole number from 1 to 1,073,741,824"
                  : "a whole number from 0 to 1,073,741,824");
    return fallback;
}

int64_t optional_dimension(key_reader *r, const char *key, int64_t fallback)
{
    return has_key(r, key) && !key_value(r, key) ? 0 : whole_key(r, key, 1, fallback);
}

double real_key(key_reader *r, const char *key, double most, double fallback)
{
    if (!key_value(r, key))
        return has_key(r, key) ? 0 : fallback;
    double number = number_of(key_value(r, key));
    if (number >= 0 && number <= most)
        return number;
    bad_key(r, key, most == 1 ? "a number from 0 to 1" : "a number from 0 up");
    return fallback;
}

bool flag_key(key_reader *r, const char *key, bool fallback)
{
    json_value *value = key_value(r, key);
    if (!value)
        return has_key(r, key) ? false : fallback;
    const char *text = json_text(value) ? json_text(value) : "";
    if (strcasecmp(text, "true") == 0 || number_of(value) == 1)
        return true;
    if (strcasecmp(text, "false") != 0 && number_of(value) != 0)
        bad_key(r, key, "true or false");
    return false;
}

const char *string_key(key_reader *r, const char *key, const char *fallback)
{
    json_value *value = key_value(r, key);
    if (value && !json_is(value, JSON_STRING))
        bad_key(r, key, "a name in quotes");
    return json_string(value, fallback);
}

int64_t size_key(key_reader *r, const char *key, int64_t fallback)
{
    json_value *value = key_value(r, key);
    double number = number_of(value);
    if (number >= 0 && number < 0x1p63 && number == floor(number))
        return json_is(value, JSON_INTEGER) ? json_integer(value) : (int64_t)number;
    if (value)
        bad_key(r, key, "a whole number from 0 up, within 63 bits");
    return fallback;
}

void text_key(key_reader *r, const char *key, char *text, size_t size)
{
    copy_string(text, size, string_key(r, key, ""));
    make_printable(text);
}

void notes_key(key_reader *r, const char *key, note_kind kind, notes *into)
{
    enum { MOST_NOTES = 64 };
    size_t count = key_value(r, key) ? list_key(r, key, 0, MOST_NOTES) : 0;
    for (size_t i = 0; i < count; i++) {
        json_value *sentence = json_item(key_value(r, key), i);
        if (json_is(sentence, JSON_STRING))
            add_note(into, kind, "recorded", "%s", json_text(sentence));
        else
            bad_key(r, key, "a list of sentences");
    }
}

void require_keys(key_reader *r, const char *keys)
{
    char key[64];
    while (next_item(&keys, '|', key, sizeof key))
        if (!key_value(r, key))
            bad_key(r, key, "given");
}

double positive_key(key_reader *r, const char *key)
{
    double number = number_of(key_value(r, key));
    if (number > 0 && isfinite(number))
        return number;
    bad_key(r, key, "a number above 0");
    return 1;
}

int choice_key(key_reader *r, const char *key, const char *choices)
{
    int position = position_in(choices, string_key(r, key, ""));
    if (position >= 0)
        return position;
    char wanted[256];
    list_choices(choices, wanted, sizeof wanted);
    bad_key(r, key, wanted);
    return 0;
}

size_t list_key(key_reader *r, const char *key, size_t least, size_t most)
{
    json_value *list = key_value(r, key);
    size_t length = json_length(list);
    if (json_is(list, JSON_LIST) && length >= least && length <= most)
        return length;
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a list of %zu to %zu entries", least, most);
    bad_key(r, key, wanted);
    return 0;
}

key_reader inner_reader(key_reader r, const char *key, json_value *inner, const char *wanted)
{
    if (!json_is(inner, JSON_OBJECT))
        bad_key(&r, key, wanted);
    r.object = json_is(inner, JSON_OBJECT) ? inner : NULL;
    return r;
}

key_reader object_reader(const key_reader *r, const char *key)
{
    return inner_reader(*r, key, key_value(r, key), "an object");
}

key_reader item_reader(const key_reader *r, const char *list, size_t position)
{
    return inner_reader(*r, list, json_item(key_value(r, list), position), "a list of objects");
}

trainfit_status check_version(const char *source, const char *format, double version, int known,
                              trainfit_error *err)
{
    if (version > known)
        return refuse(err,
                      "%s: version %.0f of %s is newer than version %d, which this trainfit "
                      "reads; upgrade trainfit",
                      source, version, format, known);
    return TRAINFIT_OK;
}

void check_format(key_reader *r, const char *format, const char *what)
{
    const char *found = json_text(key_value(r, "format"));
    if (!found || strcmp(found, format) != 0) {
        r->status = refuse(r->err, "%s: not %s", r->source, what);
        return;
    }
    require_keys(r, "version");
    int64_t version = whole_key(r, "version", 1, 1);
    if (r->status == TRAINFIT_OK)
        r->status = check_version(r->source, format, (double)version, FORMAT_VERSION, r->err);
}
