/* Changes to a document in memory, for what a command line or a preset adds to a file. Each is
 * false if memory ran out. */
#pragma once

#include "formats/document.h"

/* Gives the dotted key a copy of `v`, or null for NULL, as if it were read from that line. Makes
 * the objects that lead to it, the root too. */
bool document_set(document *d, const char *key, const json_value *v, int line);
bool document_set_text(document *d, const char *key, const char *text, int line);
bool document_remove(document *d, const char *key);
