/* For the back ends: each adds its visible devices to the machine, and none of them fails. */
#pragma once

#include <glob.h>

#include "host/device/machine.h"

bool find_jetson(machine *m); /* whether this machine is one */
void find_nvidia(machine *m);
void find_amd(machine *m);
void find_apple(machine *m);
void find_intel(machine *m);
void find_cpu(machine *m);

/* Total, free and used memory of the host, for the CPU and for GPUs that share it. */
void read_host_memory(const char *root, reading *out);
void read_apple_memory(const char *root, reading *out);
bool sysctl_text(const char *root, const char *name, char *text, size_t size);

/* ---- Small files of /sys and /proc (sysfs.c). Each takes a path's format. ---- */

enum { PATH_SIZE = 512 };

/* The file's start, without a final newline; empty, and false, if it cannot be read. */
bool read_text(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3);

/* A decimal or 0x number; NAN if there is none. */
double read_number(const char *format, ...) PRINTF_LIKE(1);

/* The number after `key` at the start of a line of `text`; NAN if there is none. */
double keyed_number(const char *text, const char *key);

/* The paths that match, sorted. The caller's to globfree. `m`, which may be NULL, learns if memory
 * ran out. */
glob_t find_paths(machine *m, const char *format, ...) PRINTF_LIKE(2);

/* A file that is read at every sample, and so is kept open. */
typedef struct sensor sensor;
sensor *open_sensor(machine *m, const char *format, ...)
    PRINTF_LIKE(2);                    /* NULL if it is not there */
double sensor_number(const sensor *s); /* accepts NULL */
size_t sensor_bytes(const sensor *s, void *buffer, size_t size);

/* The PCI address of the device that a sysfs link leads to. */
void pci_address(machine *m, const char *link, char *address, size_t size);

enum { NVIDIA = 0x10de, AMD = 0x1002, INTEL = 0x8086 }; /* PCI vendors */

/* The `device` folders of that vendor's DRM cards. */
typedef void card_fn(machine *m, const char *folder, void *context);
void each_drm_card(machine *m, unsigned vendor, card_fn *visit, void *context);
