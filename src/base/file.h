#pragma once

#include <stdio.h>

#include "base/error.h"

enum { CONFIG_LIMIT_MIB = 16 };

/* Reads a text file, in UTF-8 or (with a byte-order mark) UTF-16.
 * `*text` is UTF-8 with no mark, ends in a NUL, and is the caller's to free. */
trainfit_status read_text_file(const char *path, int limit_mib, char **text, size_t *length,
                               trainfit_error *err);

/* The same from an open file, which `name` stands for in messages. */
trainfit_status read_text_stream(FILE *file, const char *name, int limit_mib, char **text,
                                 size_t *length, trainfit_error *err);

/* Replaces a file whole or not at all, and keeps its permissions and any symbolic link to it.
 * A pipe, a device or a name such as /dev/stdout is written to as it is. */
trainfit_status replace_file(const char *path, const char *text, trainfit_error *err);

/* Makes the folders above a file. Any failure shows when the file is opened. */
void make_parents(const char *path);

/* Both of the above. */
trainfit_status save_file(const char *path, const char *text, trainfit_error *err);

/* Makes a file's folders, and fails as save_file would for want of a place: before long work. */
trainfit_status check_writable(const char *path, trainfit_error *err);

/* The descriptor that a name such as /dev/stdout or /dev/fd/3 stands for, or -1. */
int descriptor_named(const char *path);

/* The system's words for an errno. */
typedef struct {
    char text[128];
} reason;
reason reason_for(int code);

/* The error for a file that failed with that errno: bad input if the path is to blame. */
trainfit_status file_fault(const char *path, int code, trainfit_error *err);
