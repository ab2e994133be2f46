#include "host/files/json_file.h"

#include <stdlib.h>
#include <string.h>

#include "host/files/file_writer.h"

/* The first key after `previous` in order, or NULL. Objects have a few dozen keys at most. */
static const char *next_key(json_value *object, const char *previous)
{
    const char *next = NULL;
    JSON_EACH (member, object) {
        const char *key = json_key(member);
        if ((!previous || strcmp(key, previous) > 0) && (!next || strcmp(key, next) < 0))
            next = key;
    }
    return next;
}

/* NOLINTNEXTLINE(misc-no-recursion): a result is a few levels deep */
static void put_sorted(json_place in, const char *key, json_value *value)
{
    if (json_is(value, JSON_OBJECT)) {
        json_place copy = put_object(in, key);
        for (const char *name = next_key(value, NULL); name; name = next_key(value, name))
            put_sorted(copy, name, json_get(value, name));
    } else if (json_is(value, JSON_LIST)) {
        json_place copy = put_list(in, key);
        JSON_EACH (item, value)
            put_sorted(copy, NULL, item);
    } else if (json_is(value, JSON_REAL)) {
        put_real(in, key, json_number(value));
    } else if (json_is(value, JSON_INTEGER)) {
        put_integer(in, key, json_integer(value));
    } else if (json_is(value, JSON_BOOLEAN)) {
        put_bool(in, key, json_is_true(value));
    } else {
        put_string(in, key, json_text(value));
    }
}

trainfit_status save_json(json_value *tree, const char *path, trainfit_error *err)
{
    json_writer w = {0};
    put_sorted(json_begin(&w, NULL), "sorted", tree);
    char *json = w.failed ? NULL : json_print(json_get(w.tree.root, "sorted"), true);
    char *text = json ? malloc(strlen(json) + 2) : NULL;
    if (text)
        sprintf(text, "%s\n", json);
    trainfit_status status = text ? write_file(path, JSON_FILE, text, err) : out_of_memory(err);
    free(text);
    free(json);
    json_free(&w.tree);
    return status;
}
