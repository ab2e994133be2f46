#include "host/monitor/process_tree.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/device/backend.h"
#include "host/system/clock.h"

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum { PARENT = 4, USER = 14, SYSTEM = 15, CHILDREN_USER = 16, CHILDREN_SYSTEM = 17, RSS = 24 };

typedef struct {
    long long field[RSS + 1];
} process_stat;

static bool read_stat(int64_t pid, process_stat *out)
{
    char text[512];
    read_text(text, sizeof text, "/proc/%lld/stat", (long long)pid);
    char *at = strrchr(text, ')'); /* the name before it may hold anything */
    if (!at || strlen(at) < sizeof ") S")
        return false;
    at += sizeof ") S" - 1;
    for (int i = PARENT; i <= RSS; i++)
        out->field[i] = strtoll(at, &at, 10);
    return true;
}

process_tree new_process_tree(int64_t root, bool launcher)
{
    return (process_tree){.root = root, .launcher = launcher, .bytes = NAN, .cpu_seconds = NAN};
}

void process_tree_free(process_tree *t)
{
    free(t->known);
    t->known = NULL;
    t->count = 0;
}

static int by_pid(const void *a, const void *b)
{
    return ((const known_process *)a)->pid - ((const known_process *)b)->pid;
}

kinship kinship_of(const process_tree *t, int64_t pid)
{
    enum { DEEPEST = 256 };
    for (int depth = 0; depth < DEEPEST && pid > 0 && pid <= INT32_MAX; depth++) {
        if (pid == t->root)
            return PROCESS_OURS;
        const known_process *known = t->count
                                         ? bsearch(&(known_process){(int32_t)pid, false}, t->known,
                                                   (size_t)t->count, sizeof *known, by_pid)
                                         : NULL;
        if (known)
            return known->member ? PROCESS_OURS : PROCESS_OTHER;
        process_stat stat;
        if (!read_stat(pid, &stat))
            return depth == 0 ? PROCESS_UNSEEN : PROCESS_OTHER;
        pid = stat.field[PARENT];
    }
    return PROCESS_OTHER;
}

/* 0 if it is not known. */
static long latest_pid(void)
{
    char text[128];
    read_text(text, sizeof text, "/proc/loadavg");
    const char *last = strrchr(text, ' ');
    return last ? strtol(last, NULL, 10) : 0;
}

/* Only processes that are new since the last listing have to be opened. */
static bool list_processes(process_tree *t)
{
    /* Some sandboxes give a constant there, which a process of ours is then above. */
    long latest = latest_pid();
    if (t->count > 0 && latest == t->latest_pid && latest >= t->known[t->count - 1].pid)
        return true;
    t->latest_pid = latest;
    DIR *proc = opendir("/proc");
    if (!proc)
        return false;
    known_process *listed = NULL;
    int32_t count = 0;
    int32_t capacity = 0;
    for (const struct dirent *entry = readdir(proc); entry; entry = readdir(proc)) {
        int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);
        known_process *grown =
            count < capacity ? listed : grow_array(listed, &capacity, sizeof *listed);
        if (!grown)
            break;
        listed = grown;
        if (pid > 0)
            listed[count++] = (known_process){pid, kinship_of(t, pid) == PROCESS_OURS};
    }
    closedir(proc);
    if (listed)
        qsort(listed, (size_t)count, sizeof *listed, by_pid);
    free(t->known);
    t->known = listed;
    t->count = count;
    return count > 0;
}

static void add_up_members(process_tree *t)
{
    long long pages = 0;
    long long ticks = 0;
    int64_t self = getpid();
    for (const known_process *p = t->known; p < t->known + t->count; p++) {
        process_stat stat;
        if (!p->member || (t->launcher && p->pid == self) || !read_stat(p->pid, &stat))
            continue;
        ticks += stat.field[CHILDREN_USER] + stat.field[CHILDREN_SYSTEM];
        if (p->pid != t->root)
            ticks += stat.field[USER] + stat.field[SYSTEM];
        if (p->pid != t->root || !t->launcher)
            pages += stat.field[RSS];
    }
    t->bytes = (double)pages * (double)sysconf(_SC_PAGESIZE);
    t->cpu_seconds = fmax(t->cpu_seconds, (double)ticks / (double)sysconf(_SC_CLK_TCK));
}

bool process_tree_update(process_tree *t, double now)
{
    const double shortest_gap = 0.2;
    const double share_of_a_core = 0.0002;
    const double saved_up_seconds = 8; /* of that share, for when processes start */
    if (now < t->due)
        return false;
    bool first = t->count == 0; /* which opens every process, and is no guide to the cost */
    double start = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    if (list_processes(t))
        add_up_members(t);
    double cost = first ? 0 : clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start;
    t->paid_until = fmax(t->paid_until, now - saved_up_seconds) + cost / share_of_a_core;
    t->due = fmin(now + LONGEST_SCAN_GAP_SECONDS, fmax(now + shortest_gap, t->paid_until));
    t->paid_until = fmin(t->paid_until, t->due);
    return true;
}
