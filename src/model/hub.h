/* Downloads a model's config.json, and nothing else, from the Hugging Face Hub. */
#pragma once

#include <json.h>

#include "base/error.h"
#include "base/notes.h"

/* Whether the environment forbids the network. */
bool hub_is_off(void);

/* `name` and `revision` have passed is_hub_name and is_revision. `hint` ends the message for a
 * model that is not there. The config is kept for the next time. `*config` is the caller's to
 * json_object_put, also on failure. */
trainfit_status hub_download(const char *name, const char *revision, const char *hint,
                             json_object **config, notes *said, trainfit_error *err);
