/* What a result says in sentences: its assumptions, its gaps and its warnings. */
#pragma once

#include "base/gap.h"

typedef enum { NOTE_WARNING, NOTE_NOT_MODELLED, NOTE_ASSUMPTION, NOTE_KINDS } note_kind;

typedef struct {
    note_kind kind;
    char *sentence;
    gap_bounds gap; /* of what is not modelled */
} note;

typedef struct {
    note *items;
    int32_t count, capacity;
    gap_bounds left_out; /* the sum of the gaps */
    bool silent;         /* keeps only that sum */
    bool lost;           /* memory ran out, so the list is incomplete */
} notes;

/* Adds a sentence, unless it is there already. `list` may be NULL, for a caller that wants none.
 * What is not modelled and is added this way has no bounds. */
void add_note(notes *list, note_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* The same for what is not modelled, with its bounds. */
void leave_out(notes *list, gap_bounds bounds, const char *format, ...) PRINTF_LIKE(3);

void notes_free(notes *list);

void copy_notes(notes *to, const notes *from);
