/* Stand-in machines: a tree of /sys and /proc from data/machines, and the stand-in NVIDIA driver.
 */
#pragma once

#include "support.h"

#define A100 "NVIDIA A100-SXM4-80GB:81920:80"
#define T4 "Tesla T4:15360:75"

/* Clears every variable that detection reads, and lays out that tree; NULL for an empty one. */
void use_machine(const char *tree);

/* The same with NVIDIA GPUs, as standin/nvml.c takes them. */
void use_gpus(const char *gpus, const char *faults);

/* Writes a file of the current tree, in place. */
void put_file(const char *path, const void *bytes, size_t length);
void put_text_file(const char *path, const char *text);

/* The path of a file in the current tree; valid until the next call. */
const char *machine_path(const char *path);

/* Options for a command, as "key=value" between spaces. The caller's to free. */
trainfit_options *options_of(const char *command, const char *format, ...) PRINTF_LIKE(2);
