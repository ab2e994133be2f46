/* Builds a result's JSON. A failure is kept in the writer, to be checked once at the end. */
#pragma once

#include "base/error.h"
#include "base/notes.h"
#include "formats/json.h"

enum { FORMAT_VERSION = 1 };

typedef struct {
    json_tree tree;
    bool one_line;
    bool failed;
} json_writer;

/* A place to add to: an object, or (when keys are NULL) a list. */
typedef struct {
    json_writer *writer;
    json_value *node;
} json_place;

/* The text, which is the caller's to free; NULL if memory ran out at any point. */
char *json_finish(const json_writer *w, bool indented);

/* Starts the root with its format and version, unless `format` is NULL. */
json_place json_begin(json_writer *w, const char *format);

json_place put_object(json_place in, const char *key);
json_place put_list(json_place in, const char *key);
void put_null(json_place in, const char *key);
void put_bool(json_place in, const char *key, bool value);
void put_integer(json_place in, const char *key, int64_t value);
void put_integer_if(json_place in, const char *key, bool known, int64_t value);

/* NULL and NAN become null. A count is written as an integer while it fits in one. */
void put_string(json_place in, const char *key, const char *value);
void put_text(json_place in, const char *key, const char *value); /* so does "" */
void put_real(json_place in, const char *key, double value);
void put_count(json_place in, const char *key, double value);

/* The sentences of one kind, as a list. */
void put_notes(json_place in, const char *key, const notes *said, note_kind kind);

/* `assumptions` and `warnings`. */
void put_all_notes(json_place in, const notes *said);

/* `notes`: those of every kind, each with its code and its weight. */
void put_coded_notes(json_place in, const notes *said);
