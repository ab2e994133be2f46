/* Builds a result's text, with colour codes in it. A failure is kept, to be checked at the end. */
#pragma once

#include "base/notes.h"

enum { TEXT_COLUMNS = 80, MARGIN = 8 };

#define PLAIN "\033[0m"
#define BOLD "\033[1m"
#define DIM "\033[2m"
#define RED "\033[1;31m"
#define GREEN "\033[1;32m"
#define YELLOW "\033[1;33m"

typedef struct {
    char *text;
    int32_t length, capacity;
    bool failed;
    bool unwrapped; /* for a page, which breaks its own lines */
} text_writer;

void write_text(text_writer *w, const char *format, ...) PRINTF_LIKE(2);

/* Goes on from the current column, wraps at spaces to `indent`, and ends the line. */
void write_wrapped(text_writer *w, int indent, const char *format, ...) PRINTF_LIKE(3);

/* Fills the margin. */
void write_heading(text_writer *w, const char *title);

/* The sentences of one kind, with the title beside the first; and those of every kind. */
void write_notes(text_writer *w, const notes *said, note_kind kind, const char *title,
                 const char *style);
void write_all_notes(text_writer *w, const notes *said);

/* A copy without the colour codes, which is the caller's to free; or NULL. */
char *without_color(const char *text);
