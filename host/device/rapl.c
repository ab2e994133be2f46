#include "host/device/rapl.h"

#include <math.h>
#include <string.h>

#include "host/device/backend.h"

struct rapl {
    sensor *counter;
    double range, last; /* in microjoules */
    rapl *next;
};

rapl *rapl_open(machine *m)
{
    /* Packages and memory only: cores are part of a package, psys holds it, and mmio repeats it. */
    rapl *zones = NULL;
    bool refused = false;
    glob_t found = find_paths(m, "%s/sys/class/powercap/intel-rapl:*", m->root);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char name[32];
        read_text(name, sizeof name, "%s/name", found.gl_pathv[i]);
        if (strncmp(name, "package", 7) != 0 && strcmp(name, "dram") != 0)
            continue;
        sensor *counter = open_sensor(m, "%s/energy_uj", found.gl_pathv[i]);
        rapl *zone = counter ? machine_alloc(m, sizeof *zone) : NULL;
        refused |= !counter;
        if (zone) {
            *zone = (rapl){counter, read_number("%s/max_energy_range_uj", found.gl_pathv[i]),
                           sensor_number(counter), zones};
            zones = zone;
        }
    }
    globfree(&found);
    if (refused)
        add_note(&m->notes, NOTE_ASSUMPTION, "host_energy",
                 "The host's energy is left out: only root may read RAPL here.");
    return refused ? NULL : zones;
}

double rapl_joules(rapl *r)
{
    double sum = NAN;
    for (; r; r = r->next) {
        double now = sensor_number(r->counter);
        double used = now < r->last ? now - r->last + r->range : now - r->last;
        r->last = isnan(now) ? r->last : now;
        sum = add_known(sum, used / 1e6);
    }
    return sum;
}
