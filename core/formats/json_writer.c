#include "formats/json_writer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static json_place put(json_place in, const char *key, json_type type, const char *text)
{
    json_value *value = json_put(&in.writer->tree, in.node, key, type, text);
    in.writer->failed |= !value;
    return (json_place){in.writer, value};
}

char *json_finish(const json_writer *w, bool indented)
{
    return w->failed ? NULL : json_print(w->tree.root, indented);
}

json_place json_begin(json_writer *w, const char *format)
{
    w->tree.root = json_new(&w->tree, JSON_OBJECT, NULL);
    w->failed |= !w->tree.root;
    json_place root = {w, w->tree.root};
    if (format) {
        put_string(root, "format", format);
        put_integer(root, "version", FORMAT_VERSION);
    }
    return root;
}

json_place put_object(json_place in, const char *key)
{
    return put(in, key, JSON_OBJECT, NULL);
}

json_place put_list(json_place in, const char *key)
{
    return put(in, key, JSON_LIST, NULL);
}

void put_null(json_place in, const char *key)
{
    put(in, key, JSON_NULL, NULL);
}

void put_bool(json_place in, const char *key, bool value)
{
    put(in, key, JSON_BOOLEAN, value ? "true" : "false");
}

void put_integer(json_place in, const char *key, int64_t value)
{
    put_integer_if(in, key, true, value);
}

void put_integer_if(json_place in, const char *key, bool known, int64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)value);
    put(in, key, known ? JSON_INTEGER : JSON_NULL, digits);
}

void put_string(json_place in, const char *key, const char *value)
{
    put(in, key, value ? JSON_STRING : JSON_NULL, value);
}

void put_text(json_place in, const char *key, const char *value)
{
    put_string(in, key, *value ? value : NULL);
}

void put_real(json_place in, const char *key, double value)
{
    if (!isfinite(value)) {
        put_null(in, key);
        return;
    }
    /* 0.4 rather than 0.40000000000000002, when that reads back the same. */
    char digits[40];
    snprintf(digits, sizeof digits, "%.15g", value);
    if (strtod(digits, NULL) != value)
        snprintf(digits, sizeof digits, "%.17g", value);
    put(in, key, JSON_REAL, digits);
}

void put_count(json_place in, const char *key, double value)
{
    if (fabs(value) < 0x1p63)
        put_integer(in, key, llround(value));
    else
        put_real(in, key, value);
}

void put_notes(json_place in, const char *key, const notes *said, note_kind kind)
{
    json_place list = put_list(in, key);
    for (int32_t i = 0; i < said->count; i++)
        if (said->items[i].kind == kind)
            put_string(list, NULL, said->items[i].sentence);
}

void put_coded_notes(json_place in, const notes *said)
{
    static const char *const kinds[] = {[NOTE_WARNING] = "warning",
                                        [NOTE_NOT_MODELLED] = "not_modelled",
                                        [NOTE_ASSUMPTION] = "assumption"};
    json_place list = put_list(in, "notes");
    for (const note *n = said->items; n && n < said->items + said->count; n++) {
        json_place item = put_object(list, NULL);
        put_string(item, "code", n->code);
        put_string(item, "kind", kinds[n->kind]);
        put_string(item, "weight", weight_name(n));
        put_string(item, "text", n->sentence);
    }
}

void put_all_notes(json_place in, const notes *said)
{
    put_notes(in, "assumptions", said, NOTE_ASSUMPTION);
    put_notes(in, "warnings", said, NOTE_WARNING);
}
