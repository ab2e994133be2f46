/* Apple silicon and its memory, through sysctl. */
#include <math.h>
#include <string.h>

#include "host/device/backend.h"

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

/* Under a root, values are files in its sysctl/ folder, so that tests run anywhere. */
bool sysctl_text(const char *root, const char *name, char *text, size_t size)
{
#ifdef __APPLE__
    if (!*root)
        return sysctlbyname(name, text, &size, NULL, 0) == 0;
#endif
    return *root && read_text(text, size, "%s/sysctl/%s", root, name);
}

static double sysctl_number(const char *root, const char *name)
{
#ifdef __APPLE__
    uint64_t value = 0; /* a narrower value fills the low bytes */
    size_t size = sizeof value;
    if (!*root)
        return sysctlbyname(name, &value, &size, NULL, 0) == 0 ? (double)value : NAN;
#endif
    return *root ? read_number("%s/sysctl/%s", root, name) : NAN;
}

void read_apple_memory(const char *root, reading *out)
{
    out->total_bytes = sysctl_number(root, "hw.memsize");
    out->free_bytes =
        floor(out->total_bytes * sysctl_number(root, "kern.memorystatus_level") / 100);
    out->level[MEMORY] = out->total_bytes - out->free_bytes;
}

/* Metal gives the GPU only part of the memory: what the user has set, or else a usual share. */
static void read_apple(device *self, reading *out)
{
    const char *root = self->state;
    read_apple_memory(root, out);
    double limit = sysctl_number(root, "iogpu.wired_limit_mb") * MIB;
    if (!(limit > 0))
        limit = floor(out->total_bytes * (1 - architectures[ARCH_APPLE].system_share));
    if (limit < out->free_bytes)
        out->free_bytes = limit;
}

void find_apple(machine *m)
{
    device d = {
        .type = DEVICE_MPS, .architecture = ARCH_APPLE, .state = m->root, .read = read_apple};
    if (sysctl_text(m->root, "machdep.cpu.brand_string", d.name, sizeof d.name) &&
        strncmp(d.name, "Apple ", 6) == 0)
        add_device(m, d, d.name, 0);
}
