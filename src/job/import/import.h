/* Training configs of other tools, read into a job. */
#pragma once

#include "job/job.h"

typedef struct training_file training_file;

/* As people write it: "Axolotl". */
const char *training_tool(const training_file *f);

/* Says how to make the file give that option's value in `wanted`, which is the whole job as it
 * should become. Adds sentences such as "micro_batch_size: 2" to `lines`, in the
 * tool's own keys. False if the tool has no way. `lines` may be NULL. */
bool training_change(const training_file *f, const job *wanted, const char *option, notes *lines);
