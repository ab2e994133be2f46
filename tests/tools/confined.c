/* confined [--writable FOLDER | --set NAME=VALUE | --python-startup SCRIPT]... -- COMMAND...
 * Runs the command confined, with $SCRATCH set, and exits as a shell would; or with 125. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/confine/confine.h"

enum { MOST_OPTIONS = 16, EXIT_NOT_RUN = 125 };

static bool terminates_by_default(void)
{
    struct sigaction action;
    return sigaction(SIGTERM, NULL, &action) == 0 && action.sa_handler == SIG_DFL;
}

int main(int count, const char **words)
{
    scratch s;
    char named[sizeof "SCRATCH=" + sizeof s.folder];
    const char *writable[MOST_OPTIONS + 1] = {NULL};
    const char *variables[MOST_OPTIONS + 2] = {named};
    const char *python_startup = NULL;
    int at = 1;
    for (int folders = 0, set = 1; at + 1 < count && at < 2 * MOST_OPTIONS; at += 2) {
        if (strcmp(words[at], "--writable") == 0)
            writable[folders++] = words[at + 1];
        else if (strcmp(words[at], "--set") == 0)
            variables[set++] = words[at + 1];
        else if (strcmp(words[at], "--python-startup") == 0)
            python_startup = words[at + 1];
        else
            break;
    }
    if (at >= count || strcmp(words[at], "--") != 0)
        return EXIT_NOT_RUN;
    trainfit_error err;
    int ended = 0;
    bool by_default = terminates_by_default();
    trainfit_status status = scratch_open(&s, &err);
    if (status == TRAINFIT_OK) {
        snprintf(named, sizeof named, "SCRATCH=%s", s.folder);
        confined_command command = {words + at + 1, variables, writable, STDOUT_FILENO,
                                    python_startup};
        status = run_confined(&s, &command, &ended, &err);
        scratch_remove(&s);
    }
    if (status != TRAINFIT_OK)
        fprintf(stderr, "%s: %s\n", status == TRAINFIT_INVALID ? "invalid" : "failed", err.message);
    if (status != TRAINFIT_OK || terminates_by_default() != by_default)
        return EXIT_NOT_RUN;
    return WIFSIGNALED(ended) ? 128 + WTERMSIG(ended) : WEXITSTATUS(ended);
}
