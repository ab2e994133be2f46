/* NVIDIA's Jetson modules, through their power monitor's files. */
#include <stdlib.h>
#include <string.h>

#include "host/device/backend.h"
#include "host/device/visibility.h"

typedef struct {
    const char *root;
    sensor *millivolts, *milliamps, *milliwatts; /* the last is the older driver's */
    sensor *load, *temperature;
} jetson;

static void read_jetson(device *self, reading *out)
{
    const jetson *j = self->state;
    read_host_memory(j->root, out);
    out->level[POWER] = j->milliwatts
                            ? sensor_number(j->milliwatts) / 1e3
                            : sensor_number(j->millivolts) * sensor_number(j->milliamps) / 1e6;
    out->level[UTILIZATION] = sensor_number(j->load) / 10;
    out->level[TEMPERATURE] = sensor_number(j->temperature) / 1000;
}

static bool open_rail(machine *m, jetson *j, const char *rail)
{
    glob_t newer = find_paths(m, "%s/sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*", m->root);
    glob_t older = find_paths(m, "%s/sys/bus/i2c/drivers/ina3221x/*/iio:device*", m->root);
    char name[32];
    for (int channel = 1; channel <= 3; channel++) {
        for (size_t i = 0; i < newer.gl_pathc; i++) {
            if (read_text(name, sizeof name, "%s/in%d_label", newer.gl_pathv[i], channel) &&
                strcmp(name, rail) == 0) {
                j->millivolts = open_sensor(m, "%s/in%d_input", newer.gl_pathv[i], channel);
                j->milliamps = open_sensor(m, "%s/curr%d_input", newer.gl_pathv[i], channel);
            }
        }
        for (size_t i = 0; i < older.gl_pathc; i++)
            if (read_text(name, sizeof name, "%s/rail_name_%d", older.gl_pathv[i], channel - 1) &&
                strcmp(name, rail) == 0)
                j->milliwatts =
                    open_sensor(m, "%s/in_power%d_input", older.gl_pathv[i], channel - 1);
    }
    globfree(&newer);
    globfree(&older);
    return j->milliwatts || (j->millivolts && j->milliamps);
}

static void open_power(machine *m, jetson *j)
{
    /* The narrowest rail that feeds the GPU. Orin has none for the GPU alone. */
    enum { GPU_ONLY = 3 };
    static const char *const rails[] = {"GPU",         "VDD_SYS_GPU",    "POM_5V_GPU",
                                        "VDD_GPU_SOC", "VDD_CPU_GPU_CV", "VDD_IN"};
    for (size_t i = 0; i < COUNT(rails); i++) {
        if (!open_rail(m, j, rails[i]))
            continue;
        if (i >= GPU_ONLY)
            add_note(&m->notes, NOTE_WARNING, "power_scope",
                     "Power is the %s rail's, which feeds more than the GPU.", rails[i]);
        return;
    }
}

static void open_load_and_heat(machine *m, jetson *j)
{
    glob_t loads =
        find_paths(m, "%s/sys/class/devfreq/*.g[apv]*/device/load", m->root); /* .gpu, .ga10b */
    if (loads.gl_pathc > 0)
        j->load = open_sensor(m, "%s", loads.gl_pathv[0]);
    globfree(&loads);
    glob_t zones = find_paths(m, "%s/sys/class/thermal/thermal_zone*", m->root);
    for (size_t i = 0; i < zones.gl_pathc && !j->temperature; i++) {
        char type[32];
        read_text(type, sizeof type, "%s/type", zones.gl_pathv[i]);
        if (strncmp(type, "gpu", 3) == 0 || strncmp(type, "GPU", 3) == 0)
            j->temperature = open_sensor(m, "%s/temp", zones.gl_pathv[i]);
    }
    globfree(&zones);
}

bool find_jetson(machine *m)
{
    device d = {.type = DEVICE_CUDA, .read = read_jetson};
    read_text(d.name, sizeof d.name, "%s/proc/device-tree/model", m->root);
    bool orin = strstr(d.name, "Orin");
    if (!orin && !strstr(d.name, "Jetson"))
        return false;
    int chosen = 0;
    jetson *j = d.state = machine_alloc(m, sizeof *j);
    if (!j || !visible_devices(getenv("CUDA_VISIBLE_DEVICES"), (const char *[]){""}, 1, &chosen))
        return true;
    j->root = m->root;
    open_power(m, j);
    open_load_and_heat(m, j);
    d.has_bf16 = orin || strstr(d.name, "Thor");
    d.architecture = d.has_bf16 ? ARCH_AMPERE : ARCH_VOLTA;

    /* Every Orin has one name in the catalogue, so memory tells them apart; but an Orin Nano has
     * the memory of an NX, and a 32 GB AGX has that of no entry. */
    const gpu *entry = catalogue_identify(m->catalogue, "Orin", 0, read_device(&d).total_bytes);
    bool listed = entry && strstr(d.name, strstr(entry->id, "agx") ? "AGX Orin" : "Orin NX");
    add_device(m, d, listed ? "Orin" : NULL, 0);
    return true;
}
