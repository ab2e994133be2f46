/* Downloads a model's config.json, and nothing else, from the Hugging Face Hub. */
#pragma once

#include "base/host.h"

/* The variable that forbids the network, or NULL. */
const char *hub_turned_off_by(void);

/* The variable that forbids sending a token, or NULL. */
const char *token_withheld_by(void);

/* Whether one would be sent. */
bool hub_has_token(void);

/* The Hub's URL, which may hold a password. */
trainfit_status hub_endpoint(const char **out, trainfit_error *err);

/* The config as it is on the Hub now, which is kept for the next time; or, as in huggingface_hub,
 * the cached one if it is pinned to a commit or the Hub cannot be asked. `*text` is a JSON object,
 * and the caller's to free. */
trainfit_status hub_config(const hub_request *wanted, char **text, notes *said,
                           trainfit_error *err);
