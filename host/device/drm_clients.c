#include "host/device/drm_clients.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/device/backend.h"
#include "host/system/clock.h"

enum { MOST_CLIENTS = 256 };

static const struct {
    const char *busy, *clock;
} engines[DRM_ENGINES] = {{"drm-engine-render", NULL},
                          {"drm-engine-compute", NULL},
                          {"drm-cycles-rcs", "drm-total-cycles-rcs"},
                          {"drm-cycles-ccs", "drm-total-cycles-ccs"}};

drm_clients new_drm_clients(const char *root)
{
    return (drm_clients){root, 0, {NAN, NAN, NAN, NAN}, {NAN, NAN, NAN, NAN}, NAN, NAN};
}

static double size_of(const char *info, const char *key)
{
    const char *line = strstr(info, key);
    if (!line)
        return NAN;
    char *unit = NULL;
    double value = strtod(line + strlen(key), &unit);
    if (strncmp(unit, " KiB", 4) == 0)
        return value * KIB;
    return strncmp(unit, " MiB", 4) == 0 ? value * MIB : value;
}

static bool read_client(const char *link, const char *bus, char *info, size_t size)
{
    char target[16] = "";
    const char *name = strrchr(link, '/');
    if (readlink(link, target, sizeof target - 1) < 0 || strncmp(target, "/dev/dri/", 9) != 0)
        return false;
    return read_text(info, size, "%.*sinfo%s", (int)(name - link), link, name) && *bus &&
           strstr(info, bus);
}

static drm_clients scan(const char *root, const char *bus)
{
    drm_clients sums = new_drm_clients(root);
    double seen[MOST_CLIENTS]; /* several descriptors can be one client */
    int count = 0;
    glob_t links = find_paths(NULL, "%s/proc/[0-9]*/fd/*", root);
    for (size_t i = 0; i < links.gl_pathc && count < MOST_CLIENTS; i++) {
        char info[4096];
        if (!read_client(links.gl_pathv[i], bus, info, sizeof info))
            continue;
        seen[count] = keyed_number(info, "drm-client-id");
        int first = 0;
        while (first < count && seen[first] != seen[count])
            first++;
        if (first < count)
            continue;
        count++;
        sums.resident_bytes =
            add_known(sums.resident_bytes, add_known(size_of(info, "drm-resident-vram0:"),
                                                     size_of(info, "drm-resident-local0:")));
        for (int e = 0; e < DRM_ENGINES; e++) {
            sums.busy[e] = add_known(sums.busy[e], keyed_number(info, engines[e].busy));
            sums.clock[e] = engines[e].clock
                                ? fmax(sums.clock[e], keyed_number(info, engines[e].clock))
                                : clock_seconds(CLOCK_MONOTONIC) * 1e9;
        }
    }
    globfree(&links);
    return sums;
}

void update_drm_clients(drm_clients *c, const char *bus)
{
    double start = clock_seconds(CLOCK_MONOTONIC);
    if (start < c->due)
        return;
    drm_clients now = scan(c->root, bus);
    for (int e = 0; e < DRM_ENGINES; e++) {
        double share = (now.busy[e] - c->busy[e]) / (now.clock[e] - c->clock[e]);
        if (share >= 0) /* it falls when a client leaves */
            now.busy_percent = fmax(now.busy_percent, 100 * fmin(share, 1));
    }
    if (isnan(now.busy_percent) && !isnan(c->busy_percent))
        now.busy_percent = 0;
    if (isnan(now.resident_bytes) && !isnan(c->resident_bytes))
        now.resident_bytes = 0;
    /* A scan opens many files. The second comes soon, to give a first figure; then they are spaced
     * to take a thousandth of the time. */
    double end = clock_seconds(CLOCK_MONOTONIC);
    now.due = end + (c->due == 0 ? 0.1 : fmax(1, 1000 * (end - start)));
    *c = now;
}
