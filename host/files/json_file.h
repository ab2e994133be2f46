#pragma once

#include "formats/json_writer.h"

/* Writes a tree with its keys sorted, whole or not at all, and makes the file's folders. */
trainfit_status save_json(json_value *tree, const char *path, trainfit_error *err);
