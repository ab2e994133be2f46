/* Finding a model beyond this machine's files and the built-in table. */
#pragma once

#include "model/model.h"

typedef struct {
    bool offline;
    const char *revision; /* on the Hub; NULL or empty for main */
} model_lookup;

/* As model_find, and then the Hub. */
trainfit_status model_look_up(const char *target, const model_lookup *how, model *m, notes *said,
                              trainfit_error *err);

/* From a config that has been read from `path`. */
trainfit_status model_from_tree(json_object *config, const char *path, model *m, notes *said,
                                trainfit_error *err);
