#include "formats/document.h"

#include <stdlib.h>
#include <string.h>

#include "base/strings.h"
#include "formats/tree.h"
#include "formats/yaml_tree.h"

enum { MOST_SUBSTITUTIONS = 64, KEY_PART = 128 };

static bool looks_like_json(const char *path, const char *text)
{
    const char *extension = strrchr(path, '.');
    if (extension && position_in(".json|.yaml|.yml", extension) >= 0)
        return strcmp(extension, ".json") == 0;
    char first = text[strspn(text, " \t\r\n")];
    return first == '{' || first == '[' || !first;
}

trainfit_status document_read(const host_services *h, document *d, const char *path, notes *said,
                              trainfit_error *err)
{
    bool piped = strcmp(path, "-") == 0;
    copy_string(d->path, sizeof d->path, piped ? "standard input" : path);
    TRY(piped ? h->read_standard_input(d->path, &d->text, err)
              : h->read_file(path, CONFIG_LIMIT_MIB, &d->text, err));
    d->is_json = looks_like_json(path, d->text);
    return d->is_json ? parse_json_config(d->path, d->text, &d->root, said, err)
                      : parse_yaml(d->path, d->text, &d->root, said, err);
}

void document_free(document *d)
{
    free(d->text);
    json_object_put(d->root);
    d->text = NULL;
    d->root = NULL;
}

static bool walk(const document *d, const char *key, json_object **node)
{
    char part[KEY_PART];
    *node = d->root;
    while (next_item(&key, '.', part, sizeof part))
        if (!json_object_object_get_ex(*node, part, node))
            return false;
    return true;
}

bool document_has(const document *d, const char *key)
{
    json_object *node = NULL;
    return walk(d, key, &node);
}

json_object *document_value(const document *d, const char *key)
{
    json_object *node = NULL;
    if (!walk(d, key, &node))
        return NULL;
    for (int i = 0; i < MOST_SUBSTITUTIONS && json_object_is_type(node, json_type_string); i++) {
        const char *text = json_object_get_string(node);
        const char *end = memchr(text, '}', strnlen(text, VALUE_TEXT));
        char other[VALUE_TEXT];
        json_object *named = NULL;
        if (strncmp(text, "${", 2) != 0 || !end || end[1] || end == text + 2)
            break;
        snprintf(other, sizeof other, "%.*s", (int)(end - text - 2), text + 2);
        if (!walk(d, other, &named))
            break;
        node = named;
    }
    return node;
}

size_t document_line(const document *d, const char *key)
{
    json_object *node = NULL;
    if (!d->is_json && walk(d, key, &node) && node)
        return yaml_line(node);
    /* json-c keeps no positions, and a null has no node, so the key is sought in the text. */
    char part[KEY_PART];
    char written[KEY_PART + 2];
    const char *at = d->text;
    while (next_item(&key, '.', part, sizeof part)) {
        snprintf(written, sizeof written, d->is_json ? "\"%s\"" : "%s:", part);
        const char *found = strstr(at, written);
        at = found ? found : at;
    }
    return line_at(d->text, (size_t)(at - d->text));
}

/* The environment is never read: a file from anyone could have its secrets printed or sent. */
static const char *interpolate(const document *d, char text[VALUE_TEXT])
{
    for (int i = 0; i < MOST_SUBSTITUTIONS; i++) {
        char *start = strstr(text, "${");
        char *end = start ? strchr(start, '}') : NULL;
        if (!end)
            return NULL;
        *start = *end = '\0';
        char room[SCALAR_ROOM];
        const char *named = scalar_text(document_value(d, start + 2), room);
        char filled[VALUE_TEXT];
        if (!named)
            return "has a ${...} that names no value in this file; write the value out";
        if (snprintf(filled, sizeof filled, "%s%s%s", text, named, end + 1) >= VALUE_TEXT)
            return "is longer than 1,023 characters; shorten it";
        copy_string(text, VALUE_TEXT, filled);
    }
    return "has a ${...} that refers to itself; write the value out";
}

const char *document_text(const document *d, const char *key, char text[VALUE_TEXT])
{
    json_object *node = document_value(d, key);
    bool list = json_object_is_type(node, json_type_array);
    text[0] = '\0';
    for (size_t i = 0; node && i < (list ? json_object_array_length(node) : 1); i++) {
        json_object *item = list ? json_object_array_get_idx(node, i) : node;
        if (!item)
            continue;
        char room[SCALAR_ROOM];
        const char *word = scalar_text(item, room);
        if (!word)
            return "holds keys or lists where a value belongs; check the indentation";
        if (strlen(text) + strlen(word) + 1 >= VALUE_TEXT)
            return "is longer than 1,023 characters; shorten it";
        append_item(text, VALUE_TEXT, ",", word);
    }
    return interpolate(d, text);
}
