#include "host/confine/keeper.h"

#ifdef __linux__

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/files/file.h"
#include "host/system/clock.h"
#include "host/system/signals.h"

enum { GRACE_MS = 2000, POLL_MS = 20, NOT_ENDED = -1 };

static const int stopping[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

static volatile sig_atomic_t keeper_pid, stopped_by;

typedef struct {
    void (*become_command)(const void *);
    const void *context;
    sigset_t callers_mask, watched;
    pid_t caller, command;
    command_end *end; /* shared by all three processes */
} keeper;

static pid_t parent_of(long pid)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%ld/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    const char *name_end = strrchr(text, ')');
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

/* Orphans are among them. Nobody else can reap one, so its number cannot have been reused. */
static bool signal_children(int number)
{
    bool reached = false;
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry = NULL; processes && (entry = readdir(processes));) {
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 0 && parent_of(pid) == getpid())
            reached |= kill((pid_t)pid, number) == 0;
    }
    if (processes)
        closedir(processes);
    return reached;
}

/* False once there are no children. */
static bool reap(keeper *k)
{
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        if (pid == k->command && k->end->wait_status == NOT_ENDED)
            k->end->wait_status = status;
    return pid == 0;
}

static void pause_for_children(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = POLL_MS * 1000000L});
}

static void wait_for_children(keeper *k)
{
    int64_t deadline = monotonic_nanoseconds() + GRACE_MS * INT64_C(1000000);
    while (reap(k) && monotonic_nanoseconds() < deadline)
        pause_for_children();
}

static void await_end(keeper *k)
{
    while (reap(k) && k->end->wait_status == NOT_ENDED) {
        siginfo_t about;
        int number = sigwaitinfo(&k->watched, &about);
        if (number < 0 || number == SIGCHLD)
            continue;
        k->end->wait_status = number; /* as waitpid has it for a process that this killed */
        if (about.si_pid != 0)        /* the terminal's signals have reached the command too */
            kill(k->command, number);
    }
}

static _Noreturn void be_keeper(keeper *k)
{
    for (size_t i = 0; i < COUNT(stopping); i++)
        if (sigismember(&k->watched, stopping[i]) == 1)
            signal(stopping[i], SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&k->watched, SIGCHLD);
    prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L);
    prctl(PR_SET_PDEATHSIG, (long)SIGTERM, 0L, 0L, 0L);
    if (getppid() != k->caller)
        _exit(EXIT_FAILURE);
    k->command = fork();
    if (k->command == 0) {
        sigprocmask(SIG_SETMASK, &k->callers_mask, NULL);
        k->become_command(k->context);
    }
    if (k->command <= 0) {
        k->end->launch_error = errno;
        _exit(EXIT_FAILURE);
    }
    await_end(k);
    wait_for_children(k); /* such as a tee that is still writing */
    if (reap(k) && signal_children(SIGTERM))
        wait_for_children(k);
    while (reap(k) && signal_children(SIGKILL))
        pause_for_children();
    _exit(EXIT_SUCCESS);
}

static void pass_to_keeper(int number)
{
    int before = errno;
    if (!stopped_by)
        stopped_by = number;
    if (keeper_pid > 0)
        kill(keeper_pid, number);
    errno = before;
}

/* Those that the caller ignores, as under nohup, stay ignored. */
static void take_over_signals(sigset_t *taken, struct sigaction *before)
{
    struct sigaction action = {.sa_handler = pass_to_keeper};
    sigemptyset(&action.sa_mask);
    sigemptyset(taken);
    for (size_t i = 0; i < COUNT(stopping); i++) {
        sigaction(stopping[i], NULL, &before[i]);
        if (before[i].sa_handler != SIG_IGN && sigaction(stopping[i], &action, NULL) == 0)
            sigaddset(taken, stopping[i]);
    }
}

static void run_keeper(keeper *k)
{
    struct sigaction before[COUNT(stopping)];
    signal_hold hold = hold_signals(EVERY_SIGNAL);
    k->callers_mask = hold.mask;
    stopped_by = 0;
    take_over_signals(&k->watched, before);
    pid_t pid = fork();
    if (pid == 0)
        be_keeper(k);
    if (pid < 0)
        k->end->launch_error = errno;
    keeper_pid = pid;
    if (pid > 0 && stopped_by) /* another thread took it */
        kill(pid, stopped_by);
    release_signals(&hold);
    while (pid > 0 && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    keeper_pid = 0;
    for (size_t i = 0; i < COUNT(stopping); i++)
        sigaction(stopping[i], &before[i], NULL);
    if (stopped_by)
        k->end->wait_status = stopped_by;
}

trainfit_status keep_command(void (*become_command)(const void *), const void *context,
                             command_end *out, trainfit_error *err)
{
    keeper k = {.become_command = become_command, .context = context, .caller = getpid()};
    k.end = mmap(NULL, sizeof *k.end, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (k.end == MAP_FAILED) /* NOLINT(performance-no-int-to-ptr) */
        return out_of_memory(err);
    k.end->wait_status = NOT_ENDED;
    run_keeper(&k);
    *out = *k.end;
    munmap(k.end, sizeof *k.end);
    if (out->wait_status == NOT_ENDED && !out->launch_error)
        return fail_with(err, TRAINFIT_IO, "the process that watched the command was killed");
    return TRAINFIT_OK;
}

#else

trainfit_status keep_command(void (*become_command)(const void *), const void *context,
                             command_end *out, trainfit_error *err)
{
    (void)become_command, (void)context, (void)out;
    return fail_with(err, TRAINFIT_IO, "a command can be confined only on Linux");
}

#endif
