/* YAML as a json-c tree. Every scalar is a string, or NULL if it is null or empty, so that `1e-4`,
 * `"4096"` and `no` mean what the key that holds them needs. */
#pragma once

#include <json.h>

#include "base/error.h"
#include "base/notes.h"

/* `*out` is an object, and the caller's to json_object_put, also on failure. A key that is given
 * twice is a warning in `said`. */
trainfit_status parse_yaml(const char *path, const char *text, json_object **out, notes *said,
                           trainfit_error *err);

/* The line on which a node of such a tree starts. */
size_t yaml_line(json_object *node);
