/* The CPU's cores and the host's memory, within this process's cgroup. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/strings.h"
#include "host/device/backend.h"

/* This process's folder in the version 1 hierarchy of that controller, or else in the unified one.
 * Returns the length of the hierarchy's own path. */
static size_t find_cgroup(const char *root, const char *controller, char *folder, bool *unified)
{
    char text[4096];
    char line[PATH_SIZE / 2];
    char own[PATH_SIZE / 2] = "";
    read_text(text, sizeof text, "%s/proc/self/cgroup", root);
    *unified = true;
    for (const char *lines = text; *unified && next_item(&lines, '\n', line, sizeof line);) {
        char *names = strchr(line, ':');
        char *path = names ? strchr(++names, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        char name[32];
        for (const char *list = names; next_item(&list, ',', name, sizeof name);)
            *unified &= strcmp(name, controller) != 0;
        if (!*unified || !*names)
            copy_string(own, sizeof own, strcmp(path, "/") == 0 ? "" : path);
    }
    int base = snprintf(folder, PATH_SIZE, "%s/sys/fs/cgroup%s%s", root, *unified ? "" : "/",
                        *unified ? "" : controller);
    append_item(folder, PATH_SIZE, "", own);
    return (size_t)base;
}

/* A limit may be on any ancestor; and in a container, only the top is there at all. */
static bool to_parent(char *folder, size_t base)
{
    char *slash = strrchr(folder + base, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static void limit_to_cgroup(const char *root, reading *out)
{
    char folder[PATH_SIZE];
    bool unified = true;
    size_t base = find_cgroup(root, "memory", folder, &unified);
    do {
        double limit = read_number("%s/memory.%s", folder, unified ? "max" : "limit_in_bytes");
        if (!(limit < out->total_bytes))
            continue;
        char statistics[4096];
        read_text(statistics, sizeof statistics, "%s/memory.stat", folder);
        double used = read_number("%s/memory.%s", folder, unified ? "current" : "usage_in_bytes");
        double cached =
            fmax(0, keyed_number(statistics, unified ? "inactive_file" : "total_inactive_file"));
        out->total_bytes = limit;
        out->free_bytes = fmin(out->free_bytes, fmax(0, limit - fmax(0, used - cached)));
    } while (to_parent(folder, base));
}

void read_host_memory(const char *root, reading *out)
{
    char text[512];
    if (!read_text(text, sizeof text, "%s/proc/meminfo", root)) {
        read_apple_memory(root, out);
        return;
    }
    out->total_bytes = keyed_number(text, "MemTotal") * KIB;
    out->free_bytes = keyed_number(text, "MemAvailable") * KIB;
    out->level[MEMORY] = out->total_bytes - out->free_bytes;
}

static void read_cpu(device *self, reading *out)
{
    read_host_memory(self->state, out);
    limit_to_cgroup(self->state, out);
    out->level[MEMORY] = out->total_bytes - out->free_bytes;
}

/* Counts a list such as "0-3,8". */
static double allowed_cores(const char *root)
{
    static const char key[] = "Cpus_allowed_list:";
    char status[8192];
    read_text(status, sizeof status, "%s/proc/self/status", root);
    char *at = strstr(status, key);
    if (!at)
        return NAN;
    double cores = 0;
    at += sizeof key - 2;
    do {
        long first = strtol(at + 1, &at, 10);
        long last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        cores += (double)(last - first + 1);
    } while (*at == ',');
    return cores;
}

static double count_cores(const char *root)
{
    double cores = allowed_cores(root);
    if (!*root)
        cores = fmin(cores, (double)sysconf(_SC_NPROCESSORS_ONLN));
    char folder[PATH_SIZE];
    bool unified = true;
    size_t base = find_cgroup(root, "cpu", folder, &unified);
    do {
        char text[64];
        read_text(text, sizeof text, "%s/cpu.%s", folder, unified ? "max" : "cfs_quota_us");
        char *rest = NULL;
        double quota = strtod(text, &rest);
        double period = unified ? strtod(rest, NULL) : read_number("%s/cpu.cfs_period_us", folder);
        if (quota > 0 && period > 0)
            cores = fmin(cores, ceil(quota / period));
    } while (to_parent(folder, base));
    return cores;
}

double cpu_throttled_seconds(const char *root)
{
    char folder[PATH_SIZE];
    char statistics[1024];
    bool unified = true;
    double seconds = NAN;
    size_t base = find_cgroup(root, "cpu", folder, &unified);
    do {
        read_text(statistics, sizeof statistics, "%s/cpu.stat", folder);
        seconds = fmax(seconds, unified ? keyed_number(statistics, "throttled_usec") * 1e-6
                                        : keyed_number(statistics, "throttled_time") * 1e-9);
    } while (to_parent(folder, base));
    return seconds;
}

void find_cpu(machine *m)
{
    device d = {.type = DEVICE_CPU,
                .architecture = ARCH_CPU,
                .has_bf16 = true,
                .cores = count_cores(m->root),
                .state = m->root,
                .read = read_cpu};
    char info[1024];
    read_text(info, sizeof info, "%s/proc/cpuinfo", m->root);
    const char *line = strstr(info, "model name");
    const char *colon = line ? strchr(line, ':') : NULL;
    const char *name = colon ? colon + 1 : NULL;
    if (name)
        next_item(&name, '\n', d.name, sizeof d.name);
    else
        sysctl_text(m->root, "machdep.cpu.brand_string", d.name, sizeof d.name);
    add_device(m, d, NULL, 0);
}
