/* Turns what the user named into a model. */
#pragma once

#include "base/host.h"
#include "model/model.h"

typedef struct {
    const host_services *host;
    bool offline;
    const char *revision; /* on the Hub; NULL or empty for main */
} model_lookup;

/* `target` is a config.json, a folder with one, a built-in name, a bare size, an MLP or a name on
 * the Hub. */
trainfit_status model_find(const char *target, const model_lookup *how, model *m, notes *said,
                           trainfit_error *err);

/* From a config that has been read from `path`. */
trainfit_status model_from_tree(json_value *config, const char *path, model *m, notes *said,
                                trainfit_error *err);
