/* This machine's devices, and readings of them. A reading that is not known is NAN. */
#pragma once

#include "base/arena.h"
#include "hardware/catalogue.h"

typedef enum { DEVICE_CUDA, DEVICE_ROCM, DEVICE_MPS, DEVICE_XPU, DEVICE_CPU } device_type;

/* What has a mean and a peak: watts, percent, bytes in use, and degrees Celsius. */
typedef enum { POWER, UTILIZATION, MEMORY, TEMPERATURE, LEVELS } level;

typedef struct {
    double level[LEVELS];
    double total_bytes, free_bytes;
    double joules;            /* a counter, from an arbitrary start */
    double throttled, capped; /* 1 or 0: by heat or the hardware; by the power limit */
    bool lost;
} reading;

typedef struct {
    int64_t pid;
    double bytes;
} gpu_process;

typedef struct device device;
struct device {
    device_type type;
    char label[16];                    /* as PyTorch has it: "cuda:0" */
    char name[128], uuid[96], bus[32]; /* each may be empty */
    const gpu *gpu; /* NULL if the catalogue lacks it, or if it is a slice of one */
    architecture_id architecture;
    bool has_bf16;
    bool shares_sensor; /* its power is in another device's reading */
    double cores;       /* of the CPU */

    void *state;
    void (*read)(device *self, reading *out); /* `out` starts with everything unknown */
    /* Fills in at most `most`, and returns how many; -1 if that is not known. May be NULL. */
    int (*processes)(device *self, gpu_process *out, int most);
};

typedef struct cleanup cleanup;

typedef struct {
    char root[256]; /* of /sys and /proc: TRAINFIT_SYSROOT, which is for tests */
    const catalogue *catalogue;
    device *devices; /* the visible GPUs in order of preference, and then the CPU */
    int32_t count, capacity;
    notes notes;
    arena memory;
    cleanup *cleanups;
    bool failed; /* memory ran out */
} machine;

void machine_close(machine *m);

/* The device of that label; the first, if `label` is empty. */
trainfit_status machine_select(machine *m, const char *label, device **out, trainfit_error *err);

reading read_device(device *d);

/* The same, waiting a moment if power or utilization has to be worked out from two readings. */
reading snapshot_device(device *d);

/* For how long in all a cgroup's quota has kept this process's group off the CPU; or NAN. */
double cpu_throttled_seconds(const char *root);

const char *device_type_name(device_type type);
const char *recommended_precision(const device *d);

/* ---- For the back ends ---- */

/* Adds a copy, labelled, with what the catalogue knows of it. `pci_id` is 0 for none. */
void add_device(machine *m, device d, const char *catalogue_name, unsigned pci_id);

/* Zeroed memory that lasts as long as the machine; NULL, and the machine failed, if there is none.
 */
void *machine_alloc(machine *m, size_t size);

/* Calls `undo` when the machine closes; or now, returning false, if memory ran out. */
bool on_close(machine *m, void (*undo)(void *), void *argument);
