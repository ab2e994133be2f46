#include "host/files/json_file.h"

#include <stdlib.h>
#include <string.h>

#include "host/files/file_writer.h"

/* The first key after `previous` in order, or NULL. Objects have a few dozen keys at most. */
static const char *next_key(json_object *object, const char *previous)
{
    const char *next = NULL;
    for (struct lh_entry *e = json_object_get_object(object)->head; e; e = e->next) {
        const char *key = lh_entry_k(e);
        if ((!previous || strcmp(key, previous) > 0) && (!next || strcmp(key, next) < 0))
            next = key;
    }
    return next;
}

/* NOLINTNEXTLINE(misc-no-recursion): a result is a few levels deep */
static void put_sorted(json_place in, const char *key, json_object *value)
{
    if (json_object_is_type(value, json_type_object)) {
        json_place copy = put_object(in, key);
        for (const char *name = next_key(value, NULL); name; name = next_key(value, name))
            put_sorted(copy, name, json_object_object_get(value, name));
    } else if (json_object_is_type(value, json_type_array)) {
        json_place copy = put_list(in, key);
        for (size_t i = 0; i < json_object_array_length(value); i++)
            put_sorted(copy, NULL, json_object_array_get_idx(value, i));
    } else if (json_object_is_type(value, json_type_string)) {
        put_string(in, key, json_object_get_string(value));
    } else if (json_object_is_type(value, json_type_double)) {
        put_real(in, key, json_object_get_double(value));
    } else if (json_object_is_type(value, json_type_int)) {
        put_integer(in, key, json_object_get_int64(value));
    } else if (value) {
        put_bool(in, key, json_object_get_boolean(value));
    } else {
        put_null(in, key);
    }
}

trainfit_status save_json(json_object *tree, const char *path, trainfit_error *err)
{
    const int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED;
    json_writer w = {0};
    put_sorted(json_begin(&w, NULL), "sorted", tree);
    const char *json = w.failed ? NULL : tree_text(json_object_object_get(w.root, "sorted"), style);
    char *text = json ? malloc(strlen(json) + 2) : NULL;
    if (text)
        sprintf(text, "%s\n", json);
    trainfit_status status = text ? write_file(path, JSON_FILE, text, err) : out_of_memory(err);
    free(text);
    json_object_put(w.root);
    return status;
}
