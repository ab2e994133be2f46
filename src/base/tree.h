/* A user's file as a json-c tree, read within limits. */
#pragma once

#include <json.h>

#include "base/error.h"

enum { TREE_DEPTH = 64, TREE_NODES = 1000000 };

/* `*out` is an object, and the caller's to json_object_put. */
trainfit_status read_json_file(const char *path, json_object **out, trainfit_error *err);

/* The same from text, which `path` names in messages. `*out` is the caller's also on failure. */
trainfit_status parse_json(const char *path, const char *text, json_object **out,
                           trainfit_error *err);

size_t line_at(const char *text, size_t offset);
