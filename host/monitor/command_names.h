/* What may be stored and shown of a command, any of whose arguments may be a secret. */
#pragma once

enum { MOST_COMMAND_NAMES = 3 };

/* Such as "python", "train.py"; or "python", "-m", "pkg.train"; or the program alone; or nothing.
 * The words point into the command, and end in NULL. */
typedef struct {
    const char *words[MOST_COMMAND_NAMES + 1];
} command_names;

/* The names of the program and of its script or module, without folders. A word that could be
 * anything else is left out. `command` ends in NULL. */
command_names names_in_command(const char *const *command);
