/* Downloads a model's config.json, and nothing else, from the Hugging Face Hub. */
#pragma once

#include <json.h>

#include "base/error.h"
#include "base/notes.h"

/* The variable that forbids the network, or NULL. */
const char *hub_turned_off_by(void);

bool hub_has_token(void);

/* The Hub's URL, which may hold a password. */
trainfit_status hub_endpoint(const char **out, trainfit_error *err);

/* `name` and `revision` have passed is_hub_name and is_revision. `hint` ends the message for a
 * model that is not there. The config is kept for the next time. `*config` is the caller's to
 * json_object_put, also on failure. */
trainfit_status hub_download(const char *name, const char *revision, const char *hint,
                             json_object **config, notes *said, trainfit_error *err);
