#include "formats/json_writer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/tree.h"

static bool attach(json_place in, const char *key, json_object *value)
{
    bool attached = in.node && (key ? add_member(in.node, key, value)
                                    : json_object_array_add(in.node, value) == 0);
    if (!attached) {
        json_object_put(value);
        in.writer->failed = true;
    }
    return attached;
}

static json_place put(json_place in, const char *key, json_object *value)
{
    in.writer->failed |= !value;
    return (json_place){in.writer, attach(in, key, value) ? value : NULL};
}

json_place json_begin(json_writer *w, const char *format)
{
    w->root = json_object_new_object();
    json_place root = {w, w->root};
    if (format) {
        put_string(root, "format", format);
        put_integer(root, "version", FORMAT_VERSION);
    }
    return root;
}

json_place put_object(json_place in, const char *key)
{
    return put(in, key, json_object_new_object());
}

json_place put_list(json_place in, const char *key)
{
    return put(in, key, json_object_new_array());
}

void put_null(json_place in, const char *key)
{
    attach(in, key, NULL);
}

void put_bool(json_place in, const char *key, bool value)
{
    put(in, key, json_object_new_boolean(value));
}

void put_integer(json_place in, const char *key, int64_t value)
{
    put(in, key, json_object_new_int64(value));
}

void put_integer_if(json_place in, const char *key, bool known, int64_t value)
{
    if (known)
        put_integer(in, key, value);
    else
        put_null(in, key);
}

void put_string(json_place in, const char *key, const char *value)
{
    if (value)
        put(in, key, json_object_new_string(value));
    else
        put_null(in, key);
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
    put(in, key, json_object_new_double_s(value, digits));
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

void put_all_notes(json_place in, const notes *said)
{
    put_notes(in, "assumptions", said, NOTE_ASSUMPTION);
    put_notes(in, "warnings", said, NOTE_WARNING);
}
