#include "base/notes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/strings.h"

static void keep_note(notes *list, note_kind kind, const char *sentence, gap_bounds bounds)
{
    for (int32_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].sentence, sentence) == 0)
            return;
    list->left_out = gap_sum(list->left_out, bounds);
    if (list->silent)
        return;
    if (list->count == list->capacity) {
        note *grown = grow_array(list->items, &list->capacity, sizeof *grown);
        list->items = grown ? grown : list->items;
    }
    char *copy = list->count < list->capacity ? strdup(sentence) : NULL;
    if (copy)
        list->items[list->count++] = (note){kind, copy, bounds};
    else
        list->lost = true;
}

void add_note(notes *list, note_kind kind, const char *format, ...)
{
    if (!list || (list->silent && kind != NOTE_NOT_MODELLED))
        return;
    char sentence[1024];
    FORMAT_INTO(sentence, format);
    make_printable(sentence);
    keep_note(list, kind, sentence, kind == NOTE_NOT_MODELLED ? ANOTHER_JOB : (gap_bounds){0});
}

void leave_out(notes *list, gap_bounds bounds, const char *format, ...)
{
    if (!list)
        return;
    char sentence[1024];
    FORMAT_INTO(sentence, format);
    make_printable(sentence);
    keep_note(list, NOTE_NOT_MODELLED, sentence, bounds);
}

void notes_free(notes *list)
{
    for (int32_t i = 0; i < list->count; i++)
        free(list->items[i].sentence);
    free(list->items);
    *list = (notes){0};
}

void copy_notes(notes *to, const notes *from)
{
    if (!to)
        return;
    for (const note *n = from->items; n && n < from->items + from->count; n++)
        keep_note(to, n->kind, n->sentence, n->gap);
    to->lost |= from->lost;
}
