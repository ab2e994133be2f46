#pragma once

#include "base/error.h"

typedef struct {
    char folder[4096];
} scratch;

/* A new private folder under $TMPDIR or /tmp. */
trainfit_status scratch_open(scratch *out, trainfit_error *err);

/* With all that is in it. Never follows links. */
void scratch_remove(const scratch *s);

/* Only for a scratch folder or a part of one. Never follows links. */
void remove_tree(const char *path);
