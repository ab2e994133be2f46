/* Libraries that are loaded on demand. None is ever closed: each leaves threads or exit handlers.
 */
#pragma once

#include "base/error.h"

/* The library at `path`, or else the first of `names`, between '|', that loads. Otherwise NULL,
 * with the loader's words for one that is there and broken, or else for the first. */
void *load_library(const char *path, const char *names, trainfit_error *why);

/* Whether the loader's words mean that the library is not there, rather than one that it needs. */
bool says_not_installed(const char *words, const char *names);

/* The file that a library's symbol comes from; NULL if it has no such symbol. */
const char *file_with_symbol(void *library, const char *symbol);
