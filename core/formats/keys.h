/* Reads typed keys from a JSON object. The first fault is kept and later reads give their fallback,
 * so that a run of reads is checked once. */
#pragma once

#include "base/error.h"
#include "base/notes.h"
#include "formats/json.h"

typedef struct {
    json_value *object;
    const char *source;
    trainfit_error *err;
    trainfit_status status;
} key_reader;

enum { MAX_DIMENSION = 1 << 30 };

bool has_key(const key_reader *r, const char *key);

/* NULL if the key is absent or null. */
json_value *key_value(const key_reader *r, const char *key);

/* Records that the key's value is not `wanted`. */
void bad_key(key_reader *r, const char *key, const char *wanted);

/* Each gives `fallback` for a key that is absent. Only a whole number may not be null. */
int64_t whole_key(key_reader *r, const char *key, int64_t least, int64_t fallback);
double real_key(key_reader *r, const char *key, double most, double fallback);
bool flag_key(key_reader *r, const char *key, bool fallback);
const char *string_key(key_reader *r, const char *key, const char *fallback);

/* A dimension that null turns off or leaves to be worked out, which gives 0. */
int64_t optional_dimension(key_reader *r, const char *key, int64_t fallback);

/* A whole number of up to 63 bits; `fallback` if it is absent or null. */
int64_t size_key(key_reader *r, const char *key, int64_t fallback);

/* Copies a name and makes it printable; empty if it is absent or null. */
void text_key(key_reader *r, const char *key, char *text, size_t size);

/* Adds a list of sentences, which may be absent. */
void notes_key(key_reader *r, const char *key, note_kind kind, notes *into);

/* The rest are for keys that must be there. `keys` and `choices` are between '|'. */
void require_keys(key_reader *r, const char *keys);
double positive_key(key_reader *r, const char *key);
int choice_key(key_reader *r, const char *key, const char *choices);
size_t list_key(key_reader *r, const char *key, size_t least, size_t most); /* its length */

/* For an object inside this one. Each has a status of its own, which starts as this one's. */
key_reader object_reader(const key_reader *r, const char *key);
key_reader item_reader(const key_reader *r, const char *list, size_t position);
key_reader inner_reader(key_reader r, const char *key, json_value *inner, const char *wanted);

/* Refuses a `version` of the format above the `known` one. */
trainfit_status check_version(const char *source, const char *format, double version, int known,
                              trainfit_error *err);

/* Refuses another kind of file, as not being `what`, and one from a newer version. */
void check_format(key_reader *r, const char *format, const char *what);
