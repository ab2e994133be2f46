/* Keeps a dry run from calling programs that act on other machines. */
#pragma once

#include "host/confine/confine.h"

/* `*variable` is a new "PATH=...", to be freed, on which each of those programs only writes a cause
 * to the file `failure` of the scratch folder. */
trainfit_status refuse_remote_programs(const scratch *s, char **variable, trainfit_error *err);
