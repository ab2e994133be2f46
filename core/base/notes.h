/* What a result says besides its figures: its assumptions, its gaps and its warnings. */
#pragma once

#include "base/gap.h"

typedef enum { NOTE_WARNING, NOTE_NOT_MODELLED, NOTE_ASSUMPTION, NOTE_KINDS } note_kind;

typedef struct {
    note_kind kind;
    const char
        *code; /* a literal for scripts to match, which outlasts the wording; NULL for a line */
    char *sentence;
    gap_bounds gap; /* its weight in the verdict; only what is not modelled has any */
} note;

typedef struct {
    note *items;
    int32_t count, capacity;
    gap_bounds left_out; /* the sum of the weights, which is all that a verdict knows of them */
    bool silent;         /* keeps only that sum */
    bool lost;           /* memory ran out, so the list is incomplete */
} notes;

/* None of these adds a sentence that is there already. `list` may be NULL, for a caller that wants
 * none. What is not modelled and comes through `add_note` has no bounds. */
void add_note(notes *list, note_kind kind, const char *code, const char *format, ...)
    PRINTF_LIKE(4);
void leave_out(notes *list, const char *code, gap_bounds bounds, const char *format, ...)
    PRINTF_LIKE(4);
void keep_note(notes *list, note n);
void copy_notes(notes *to, const notes *from);

/* For a list that is only text, such as advice. Its lines are of the kind NOTE_LINE. */
void add_line(notes *list, const char *format, ...) PRINTF_LIKE(2);
#define NOTE_LINE NOTE_WARNING

void notes_free(notes *list);

/* How far it can move the plan's memory: none, bounded or unbounded. */
const char *weight_name(const note *n);
