/* Keys that one JSON object gives twice, of which json-c keeps the later without a word. */
#pragma once

#include "base/error.h"
#include "base/notes.h"

/* A key with two different values is a warning, as in YAML. `text` need not be valid JSON. */
trainfit_status note_repeated_keys(const char *path, const char *text, notes *said,
                                   trainfit_error *err);

/* The same as an error, for the files that trainfit itself writes. */
trainfit_status refuse_repeated_keys(const char *path, const char *text, trainfit_error *err);
