/* A user's file as a json-c tree, read within limits. */
#pragma once

#include <json.h>

#include "base/error.h"
#include "base/notes.h"

/* json-c takes 800 bytes for even an empty object, so objects have a limit of their own. */
enum { TREE_DEPTH = 64, TREE_NODES = 1000000, TREE_OBJECTS = 100000 };

/* `*out` is an object, and the caller's to json_object_put. A key with two values is refused. */
trainfit_status parse_own_json(const char *path, const char *text, json_object **out,
                               trainfit_error *err);

/* The same from text, which `path` names in messages, and with no look at repeated keys. `*out` is
 * the caller's also on failure. */
trainfit_status parse_json(const char *path, const char *text, json_object **out,
                           trainfit_error *err);

/* For another tool's config, in which a key with two values is a warning. */
trainfit_status parse_json_config(const char *path, const char *text, json_object **out,
                                  notes *said, trainfit_error *err);

/* For JSON Lines. Only a limit or a lack of memory is a failure: for a line that is not one whole
 * object, `*out` is NULL. The parser is the caller's to json_tokener_free. */
json_tokener *new_parser(void);
trainfit_status parse_json_line(json_tokener *parser, const char *path, int64_t line,
                                const char *text, size_t length, json_object **out,
                                trainfit_error *err);

size_t line_at(const char *text, size_t offset);

/* As json_object_object_add, which leaks its key if the object cannot grow. */
bool add_member(json_object *object, const char *key, json_object *value);

/* A string, number or switch as text, without allocating; NULL for anything else. */
enum { SCALAR_ROOM = 32 };
const char *scalar_text(json_object *node, char room[SCALAR_ROOM]);

/* A tree as JSON, which the tree owns; NULL if memory ran out. `style` has json-c's flags. */
const char *tree_text(json_object *tree, int style);
