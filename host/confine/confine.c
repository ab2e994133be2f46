#include "host/confine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/confine/keeper.h"
#include "host/confine/landlock.h"
#include "host/confine/overlay.h"
#include "host/files/file.h"

typedef struct {
    const confined_command *command;
    const overlay_settings *settings;
} launch;

/* After the user's own, which may have to be first, as a sanitizer's does. */
static bool add_preload(const char *library)
{
    const char *others = getenv("LD_PRELOAD");
    if (!others || !*others)
        return setenv("LD_PRELOAD", library, 1) == 0;
    size_t size = strlen(others) + strlen(library) + 2;
    char *all = malloc(size);
    bool added = all && snprintf(all, size, "%s:%s", others, library) > 0 &&
                 setenv("LD_PRELOAD", all, 1) == 0;
    free(all);
    return added;
}

static void become_command(const void *context)
{
    const launch *l = context;
    const confined_command *c = l->command;
    for (const char *const *variable = c->variables; variable && *variable; variable++)
        if (putenv((char *)*variable) != 0)
            return;
    if (!add_preload(l->settings->library) || dup2(c->output, STDOUT_FILENO) < 0 ||
        fcntl(STDOUT_FILENO, F_SETFD, 0) != 0)
        return;
    forbid_other_writes(l->settings->direct);
    execvp(c->words[0], (char *const *)c->words);
}

/* The loader only warns of a library that it cannot preload, and goes on without. */
static void become_trial(const void *context)
{
    close(STDERR_FILENO);
    if (add_preload(context))
        execl("/bin/sh", "sh", "-c", "test -d " OVERLAY_PROOF " -a -d /proc/self/fd", (char *)NULL);
}

/* A word that is no plain name may hold a secret, and is not repeated. */
static trainfit_status explain_no_launch(const char *word, int code, trainfit_error *err)
{
    reason words = reason_for(code);
    const char *cause = code == ENOENT || code == ENOTDIR ? "command not found" : words.text;
    if (!strpbrk(word, "=:@?&;|\"' \t\n"))
        return refuse(err, "%s: %s", word, cause);
    if (word[strcspn(word, "= \t\n")] == '=')
        return refuse(err,
                      "%s: its first word sets a variable; write it like: env NAME=VALUE python "
                      "train.py",
                      cause);
    return refuse(err,
                  "%s: its first word is not shown, as it may hold a secret; give the program and "
                  "each argument as words of their own",
                  cause);
}

static bool was_stopped(int status)
{
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

static trainfit_status run_in(const overlay_settings *settings, const confined_command *c,
                              int *wait_status, trainfit_error *err)
{
    command_end end;
    TRY(keep_command(become_trial, settings->library, &end, err));
    *wait_status = end.wait_status;
    if (was_stopped(end.wait_status))
        return TRAINFIT_OK;
    if (end.launch_error || end.wait_status != 0)
        return fail_with(err, TRAINFIT_IO,
                         "the command was not run: the library that keeps it from changing files "
                         "does not work from %s; it needs glibc, /proc, and a TMPDIR that is not "
                         "mounted noexec",
                         settings->scratch);
    TRY(keep_command(become_command, &(launch){c, settings}, &end, err));
    *wait_status = end.wait_status;
    return end.launch_error ? explain_no_launch(c->words[0], end.launch_error, err) : TRAINFIT_OK;
}

trainfit_status run_confined(const scratch *s, const confined_command *c, int *wait_status,
                             trainfit_error *err)
{
    if (!c->words[0])
        return refuse(err, "no command to run");
    overlay o;
    trainfit_status status = open_overlay(s, c, &o, err);
    if (status == TRAINFIT_OK)
        status = run_in(&o.settings, c, wait_status, err);
    close_overlay(&o);
    return status;
}
