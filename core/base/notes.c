#include "base/notes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/strings.h"

void keep_note(notes *list, note n)
{
    if (!list)
        return;
    for (int32_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].sentence, n.sentence) == 0)
            return;
    list->left_out = gap_sum(list->left_out, n.gap);
    if (list->silent)
        return;
    if (list->count == list->capacity) {
        note *grown = grow_array(list->items, &list->capacity, sizeof *grown);
        list->items = grown ? grown : list->items;
    }
    char *copy = list->count < list->capacity ? strdup(n.sentence) : NULL;
    if (copy)
        list->items[list->count++] = (note){n.kind, n.code, copy, n.gap};
    else
        list->lost = true;
}

void add_note(notes *list, note_kind kind, const char *code, const char *format, ...)
{
    if (!list || (list->silent && kind != NOTE_NOT_MODELLED))
        return;
    char sentence[1024];
    FORMAT_INTO(sentence, format);
    make_printable(sentence);
    gap_bounds bounds = kind == NOTE_NOT_MODELLED ? ANOTHER_JOB : (gap_bounds){0};
    keep_note(list, (note){kind, code, sentence, bounds});
}

void leave_out(notes *list, const char *code, gap_bounds bounds, const char *format, ...)
{
    if (!list)
        return;
    char sentence[1024];
    FORMAT_INTO(sentence, format);
    make_printable(sentence);
    keep_note(list, (note){NOTE_NOT_MODELLED, code, sentence, bounds});
}

void add_line(notes *list, const char *format, ...)
{
    char sentence[1024];
    FORMAT_INTO(sentence, format);
    make_printable(sentence);
    keep_note(list, (note){.kind = NOTE_LINE, .sentence = sentence});
}

const char *weight_name(const note *n)
{
    bool moves = n->gap.saves;
    for (gap_unit unit = 0; unit < GAP_UNITS; unit++)
        moves |= n->gap.adds[unit] > 0;
    if (n->gap.unbounded)
        return "unbounded";
    return moves ? "bounded" : "none";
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
        keep_note(to, *n);
    to->lost |= from->lost;
}
