/* Runs a command that sees its own changes to files, while the real ones stay as they are. It
 * guards against what ordinary programs do, and is no sandbox against hostile ones. */
#pragma once

#include "host/confine/overlay.h"

/* The command really writes the scratch folder, whose subfolder `overlay` is this function's. Each
 * run starts from the real files, and what the command leaves running is ended.
 * `*wait_status` is waitpid's, but after SIGINT, SIGTERM, SIGHUP or SIGQUIT it shows that signal,
 * however the command took it. It handles those meanwhile, so only one thread may be in it. */
trainfit_status run_confined(const scratch *s, const confined_command *c, int *wait_status,
                             trainfit_error *err);
