/* Which drivers, libraries and caches can be used on this machine, and why the others cannot. */
#pragma once

#include "host/device/machine.h"

/* What is absent is not on this machine; what is off, the user's settings keep from use; and what
 * has failed is here, and does not work. */
typedef enum { CHECK_OK, CHECK_ABSENT, CHECK_OFF, CHECK_FAILED } check_state;

typedef struct {
    const char *name, *used_for;
    check_state state;
    trainfit_error detail, remedy; /* the remedy may be empty */
} check;

enum { MOST_CHECKS = 16 };

typedef struct {
    check checks[MOST_CHECKS];
    int count;
    notes notes;
} checkup;

/* `out` must be zeroed, and its notes are the caller's to free, also on failure. */
trainfit_status examine_machine(checkup *out, trainfit_error *err);

/* ---- For the checks themselves ---- */

typedef void check_fn(machine *m, check *c);
check_fn check_nvidia, check_jetson, check_amd, check_intel, check_apple, check_cpu, check_rapl;
check_fn check_cuda, check_cublas, check_openblas, check_curl;
check_fn check_hub, check_hub_cache, check_downloads;

/* `remedy` may be NULL. */
void conclude_check(check *c, check_state state, const char *remedy, const char *format, ...)
    PRINTF_LIKE(4);

/* From one of the library's own errors, which give the cause, a semicolon and the remedy. */
void conclude_from_error(check *c, check_state state, const trainfit_error *why);

int count_devices(const machine *m, device_type type);
