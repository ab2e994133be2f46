/* The energy of the host's processors and memory, from RAPL. */
#pragma once

#include "host/device/machine.h"

typedef struct rapl rapl;

/* NULL if there are no counters that this user may read. It lasts as long as the machine. */
rapl *rapl_open(machine *m);

/* Joules since the last call, or since opening; NAN if `r` is NULL or nothing could be read.
 * Counters wrap within minutes, so call it more often than that. */
double rapl_joules(rapl *r);
