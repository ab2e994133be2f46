#include "formats/repeated_keys.h"

#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "formats/tree.h"

enum { MOST_WARNINGS = 20, SHOWN = 128 };

typedef struct {
    const char *object;   /* where the one that holds it starts */
    const char *key;      /* without its quotes */
    json_object *decoded; /* which owns the key, if that has escapes */
    const char *value;
    int key_length, value_length;
} member;

typedef struct {
    member *items;
    int32_t count, capacity;
} members;

/* The end of the string, comment or single character at `at`. */
static const char *token_end(const char *at)
{
    if (strncmp(at, "//", 2) == 0)
        return at + strcspn(at, "\n");
    if (strncmp(at, "/*", 2) == 0)
        return strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : at + strlen(at);
    if (*at != '"' && *at != '\'')
        return at + 1;
    const char *end = at + 1;
    while (*end && *end != *at)
        end += *end == '\\' && end[1] ? 2 : 1;
    return end + (*end != '\0');
}

static bool add(members *all, const char *object, const char *quoted, const char *value)
{
    if (all->count == all->capacity) {
        member *grown = grow_array(all->items, &all->capacity, sizeof *grown);
        if (!grown)
            return false;
        all->items = grown;
    }
    member m = {.object = object, .key = quoted + 1, .value = value};
    m.key_length = (int)(token_end(quoted) - quoted) - 2;
    if (memchr(m.key, '\\', (size_t)m.key_length)) {
        json_tokener *parser = new_parser();
        if (!parser)
            return false;
        m.decoded = json_tokener_parse_ex(parser, quoted, m.key_length + 3);
        json_tokener_free(parser);
        if (!m.decoded)
            return false;
        m.key = json_object_get_string(m.decoded);
        m.key_length = json_object_get_string_len(m.decoded);
    }
    all->items[all->count++] = m;
    return true;
}

static bool collect(const char *text, members *all)
{
    struct {
        const char *start;
        int32_t reading; /* the member whose value has begun, counted from 1 */
    } open[TREE_DEPTH + 2] = {{0}};
    size_t depth = 0;
    const char *quoted = NULL;
    const char *last_end = text;
    for (const char *at = text; *at && depth < COUNT(open) - 1; at = token_end(at)) {
        if (strchr(" \t\r\n/", *at))
            continue;
        if (strchr(",}", *at) && open[depth].reading) {
            member *m = &all->items[open[depth].reading - 1];
            m->value_length = (int)max64(last_end - m->value, 0);
            open[depth].reading = 0;
        }
        if (strchr("{[", *at)) {
            open[++depth].start = at;
        } else if (strchr("]}", *at) && depth) {
            depth--;
        } else if (strchr("\"'", *at)) {
            quoted = at;
        } else if (*at == ':' && quoted) {
            if (!add(all, open[depth].start, quoted, at + 1 + strspn(at + 1, " \t\r\n")))
                return false;
            open[depth].reading = all->count;
        }
        last_end = token_end(at);
    }
    return true;
}

static int compare_keys(const member *a, const member *b)
{
    if (a->object != b->object)
        return a->object < b->object ? -1 : 1;
    if (a->key_length != b->key_length)
        return a->key_length - b->key_length;
    return memcmp(a->key, b->key, (size_t)a->key_length);
}

static int by_key_and_place(const void *left, const void *right)
{
    const member *a = left;
    const member *b = right;
    int order = compare_keys(a, b);
    return order ? order : (a->value > b->value) - (a->value < b->value);
}

static bool overrides(const member *later, const member *earlier)
{
    return compare_keys(later, earlier) == 0 &&
           (later->value_length != earlier->value_length ||
            memcmp(later->value, earlier->value, (size_t)later->value_length) != 0);
}

static trainfit_status check(const char *path, const char *text, bool refuses, notes *said,
                             trainfit_error *err)
{
    members all = {0};
    trainfit_status status = collect(text, &all) ? TRAINFIT_OK : out_of_memory(err);
    if (all.count)
        qsort(all.items, (size_t)all.count, sizeof *all.items, by_key_and_place);
    for (int i = 1, told = 0; status == TRAINFIT_OK && i < all.count && told < MOST_WARNINGS; i++) {
        const member *m = &all.items[i];
        if (!overrides(m, m - 1))
            continue;
        size_t line = line_at(text, (size_t)(m->value - text));
        int shown = (int)min64(m->key_length, SHOWN);
        told++;
        if (refuses)
            status =
                refuse(err, "%s:%zu: %.*s is given twice; remove one", path, line, shown, m->key);
        else
            add_note(said, NOTE_WARNING,
                     "%s:%zu: %.*s is given twice. The plan takes this later value, as Python's "
                     "json does; remove one.",
                     path, line, shown, m->key);
    }
    for (int i = 0; i < all.count; i++)
        json_object_put(all.items[i].decoded);
    free(all.items);
    return status;
}

trainfit_status note_repeated_keys(const char *path, const char *text, notes *said,
                                   trainfit_error *err)
{
    return check(path, text, false, said, err);
}

trainfit_status refuse_repeated_keys(const char *path, const char *text, trainfit_error *err)
{
    return check(path, text, true, NULL, err);
}
