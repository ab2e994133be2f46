#include "program/recording.h"

#include <string.h>

#include "base/strings.h"

const char *recording_string(recording *r, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = arena_alloc(&r->strings, size);
    if (copy) {
        memcpy(copy, text, size);
        make_printable(copy);
    }
    return copy;
}

bool add_setting(recording *r, const char *key, const char *value)
{
    setting **end = &r->settings;
    while (*end)
        end = &(*end)->next;
    setting one = {recording_string(r, key), recording_string(r, value), NULL};
    *end = one.key && one.value ? arena_alloc(&r->strings, sizeof one) : NULL;
    if (*end)
        **end = one;
    return *end != NULL;
}

void recording_free(recording *r)
{
    program_free(&r->general);
    program_free(&r->single);
    notes_free(&r->notes);
    arena_free(&r->strings);
    *r = (recording){0};
}
