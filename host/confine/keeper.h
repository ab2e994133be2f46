/* Runs a command under a process that outlives all its descendants. None may be left when the
 * overlay is removed, since the programs that it then started would write the real files. */
#pragma once

#include "base/error.h"

typedef struct {
    int wait_status;
    int launch_error; /* an errno if the command never ran */
} command_end;

/* `become_command` runs in a new process, and returns only if exec fails, with errno set. */
trainfit_status keep_command(void (*become_command)(const void *), const void *context,
                             command_end *out, trainfit_error *err);
