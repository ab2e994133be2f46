/* Turns one GPU's readings into the slices between them. It has no clock and no driver. */
#pragma once

#include "host/monitor/tally.h"

typedef struct {
    double time;                           /* of the last reading */
    double level[LEVELS], read_at[LEVELS]; /* each one's latest value, and when it last came */
    double counter, counter_at;
    double bridged;                /* joules taken from power since the counter last answered */
    double mark_joules, mark_time; /* for a GPU whose power has to come from its counter */
} meter;

meter new_meter(void);

/* Fills `slice` with what was used since the last reading; after the first, that is nothing. */
void meter_read(meter *m, const reading *r, double now, gpu_row *slice);
