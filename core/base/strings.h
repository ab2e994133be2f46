#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "base/common.h"

/* In a printf-like function, formats its arguments into an array. */
#define FORMAT_INTO(array, format)                                                                 \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        vsnprintf(array, sizeof(array), format, args);                                             \
        va_end(args);                                                                              \
    } while (0)

/* Replaces control characters and broken UTF-8 by '?': names come from other people's files. */
void make_printable(char *text);

/* Copies as much as fits. */
void copy_string(char *to, size_t size, const char *from);

/* Appends `item`, after `separator` unless the list is empty. */
void append_item(char *list, size_t size, const char *separator, const char *item);

/* Copies the next item of a list such as "a|b", trimmed, and moves `*list` on; false at its end. */
bool next_item(const char **list, char separator, char *item, size_t size);

/* For names between '|': the position of one, or -1; the one at a position; and "a, b or c". */
typedef struct {
    char text[32];
} list_item;
int position_in(const char *list, const char *word);
list_item item_at(const char *list, int position);
void list_choices(const char *list, char *text, size_t size);

/* The known names that are closest to a misspelt one. */
enum { NEAREST_KEPT = 3, NEAREST_LENGTH = 64 };
typedef struct {
    const char *wanted;
    int count;
    struct {
        char name[NEAREST_LENGTH];
        int distance;
    } best[NEAREST_KEPT];
} nearest;

/* Offers `name`, which is compared under `spelling`. */
void nearest_offer(nearest *n, const char *spelling, const char *name);

/* "a, b or c": the names that are about as close as the closest. Empty if even that one is more
 * than `most_edits` away. */
void nearest_list(const nearest *n, int most_edits, char *list, size_t size);
