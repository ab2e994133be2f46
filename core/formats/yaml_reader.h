/* YAML, in which every scalar is a string, or null if it is null or empty, so that `1e-4`, `"4096"`
 * and `no` mean what the key that holds them needs. */
#pragma once

#include "formats/json_reader.h"

/* As parse_json. */
trainfit_status parse_yaml(const char *path, const char *text, json_tree *out, notes *said,
                           trainfit_error *err);
