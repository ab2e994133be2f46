/* Looks at all that a command is going to write, before it does any work. */
#pragma once

#include "spec/job.h"

/* Refuses an output that cannot be written, that holds another kind of file, that the command
 * reads, or that another output names too. `operands` ends in NULL, or is NULL. */
trainfit_status check_outputs(const job *j, const char *const *operands, trainfit_error *err);
