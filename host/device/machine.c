#include "host/device/machine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/strings.h"
#include "host/system/clock.h"

struct cleanup {
    void (*undo)(void *);
    void *argument;
    cleanup *next;
};

void *machine_alloc(machine *m, size_t size)
{
    void *memory = arena_alloc(&m->memory, size);
    m->failed |= !memory;
    return memory;
}

bool on_close(machine *m, void (*undo)(void *), void *argument)
{
    cleanup *entry = machine_alloc(m, sizeof *entry);
    if (!entry) {
        undo(argument);
        return false;
    }
    *entry = (cleanup){undo, argument, m->cleanups};
    m->cleanups = entry;
    return true;
}

const char *device_type_name(device_type type)
{
    static const char *const names[] = {"cuda", "rocm", "mps", "xpu", "cpu"};
    return names[type];
}

/* PyTorch calls AMD's GPUs cuda too. */
static const char *torch_name(device_type type)
{
    return device_type_name(type == DEVICE_ROCM ? DEVICE_CUDA : type);
}

void add_device(machine *m, device d, const char *catalogue_name, unsigned pci_id)
{
    int index = 0;
    for (int32_t i = 0; i < m->count; i++)
        index += torch_name(m->devices[i].type) == torch_name(d.type);
    bool single = d.type == DEVICE_MPS || d.type == DEVICE_CPU;
    snprintf(d.label, sizeof d.label, single ? "%s" : "%s:%d", torch_name(d.type), index);
    make_printable(d.name);
    make_printable(d.uuid);
    if (catalogue_name)
        d.gpu =
            catalogue_identify(m->catalogue, catalogue_name, pci_id, read_device(&d).total_bytes);
    if (d.gpu) {
        d.architecture = d.gpu->architecture;
        d.has_bf16 = d.gpu->has_bf16;
    }

    if (m->count == m->capacity) {
        device *grown = realloc(m->devices, (size_t)(m->capacity + 8) * sizeof *grown);
        m->failed |= !grown;
        if (!grown)
            return;
        m->devices = grown;
        m->capacity += 8;
    }
    m->devices[m->count++] = d;
}

void machine_close(machine *m)
{
    for (const cleanup *entry = m->cleanups; entry; entry = entry->next)
        entry->undo(entry->argument);
    free(m->devices);
    notes_free(&m->notes);
    arena_free(&m->memory);
    *m = (machine){0};
}

trainfit_status machine_select(machine *m, const char *label, device **out, trainfit_error *err)
{
    bool first = !*label || strcasecmp(label, "auto") == 0;
    char present[256] = "";
    for (device *d = m->devices; d < m->devices + m->count; d++) {
        *out = d;
        if (first || strcasecmp(label, d->label) == 0 ||
            strcasecmp(label, torch_name(d->type)) == 0 ||
            strcasecmp(label, device_type_name(d->type)) == 0)
            return TRAINFIT_OK;
        append_item(present, sizeof present, ", ", d->label);
    }
    return refuse(err, "--device: no '%s' is visible on this machine; use one of %s", label,
                  present);
}

/* A broken sensor gives any number. Below this bound, sums of them are still sizes. */
static double plausible(double value, double least)
{
    return value >= least && value < 1e15 ? value : NAN;
}

reading read_device(device *d)
{
    reading r = {{NAN, NAN, NAN, NAN}, NAN, NAN, NAN, NAN, NAN, false};
    d->read(d, &r);
    for (level which = 0; which < LEVELS; which++)
        r.level[which] = plausible(r.level[which], which == TEMPERATURE ? -273 : 0);
    r.total_bytes = plausible(r.total_bytes, 0);
    r.free_bytes = plausible(r.free_bytes, 0);
    return r;
}

reading snapshot_device(device *d)
{
    const double settling_seconds = 0.12; /* longer than a sensor's refresh */
    reading r = read_device(d);
    if (!isnan(r.level[POWER]) || isnan(r.joules))
        return r;
    double start = clock_seconds(CLOCK_MONOTONIC);
    sleep_for(settling_seconds);
    reading later = read_device(d);
    if (later.joules > r.joules)
        later.level[POWER] = (later.joules - r.joules) / (clock_seconds(CLOCK_MONOTONIC) - start);
    return later;
}

const char *recommended_precision(const device *d)
{
    if (d->type == DEVICE_CPU)
        return "fp32";
    return d->has_bf16 && d->type != DEVICE_MPS ? "bf16" : "fp16";
}
