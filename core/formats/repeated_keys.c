#include "formats/repeated_keys.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_WARNINGS = 20 };

typedef struct {
    json_value *value;
    size_t position;
} member;

static int by_position(const void *left, const void *right)
{
    const member *a = left;
    const member *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

static int by_key(const void *left, const void *right)
{
    const member *a = left;
    const member *b = right;
    int order = strcmp(json_key(a->value), json_key(b->value));
    return order ? order : by_position(a, b);
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most TREE_DEPTH deep */
static bool same_value(const json_value *a, const json_value *b)
{
    bool keyed = json_is(a, JSON_OBJECT);
    bool same = keyed == json_is(b, JSON_OBJECT) &&
                json_is(a, JSON_LIST) == json_is(b, JSON_LIST) &&
                json_length(a) == json_length(b) && same_text(json_text(a), json_text(b));
    const json_value *other = NULL;
    for (const json_value *each = NULL; same && (each = json_next(a, each));) {
        other = json_next(b, other);
        same = (!keyed || same_text(json_key(each), json_key(other))) && same_value(each, other);
    }
    return same;
}

static trainfit_status tell(repeat_policy *p, const json_value *later, trainfit_error *err)
{
    if (p->refuses)
        return refuse(err, "%s:%d: %.128s is given twice; remove one", p->path, json_line(later),
                      json_key(later));
    if (p->said && p->warnings++ < MOST_WARNINGS)
        add_note(p->said, NOTE_WARNING, "repeated_key",
                 "%s:%d: %.128s is given twice. The plan takes this later value, as %s does; "
                 "remove one.",
                 p->path, json_line(later), json_key(later), p->parser);
    return TRAINFIT_OK;
}

trainfit_status drop_repeated_keys(json_value *object, size_t own, repeat_policy *policy,
                                   trainfit_error *err)
{
    size_t count = 0;
    member *all = malloc((json_length(object) + 1) * sizeof *all);
    if (!all)
        return out_of_memory(err);
    JSON_EACH (each, object) {
        all[count] = (member){each, count};
        count++;
    }
    qsort(all, count, sizeof *all, by_key);

    trainfit_status status = TRAINFIT_OK;
    size_t kept = 0;
    for (const member *m = all; m < all + count && status == TRAINFIT_OK; m++) {
        if (!kept || strcmp(json_key(all[kept - 1].value), json_key(m->value)) != 0) {
            all[kept++] = *m;
        } else if (m->position < own) {
            if (!same_value(all[kept - 1].value, m->value))
                status = tell(policy, m->value, err);
            all[kept - 1].value = m->value;
        }
    }
    if (kept < count) {
        qsort(all, kept, sizeof *all, by_position);
        json_clear(object);
        for (const member *m = all; m < all + kept; m++)
            json_append(object, json_key(m->value), json_line(m->value), m->value);
    }
    free(all);
    return status;
}
