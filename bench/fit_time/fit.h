/* Fits the constants of time, and those of its range, to all the runs but some sources'. */
#pragma once

#include "measurements.h"

/* What a constant is expected to be before any run is seen, and by what factor that may be off. */
typedef struct {
    const char *name; /* as a designator */
    size_t offset;
    double prior, spread, most;
} free_constant;

/* Each ends with one that has no name. */
extern const free_constant rate_constants[], range_constants[];

static inline double *value_of(time_constants *c, const free_constant *which)
{
    return (double *)((char *)c + which->offset);
}

/* The logarithm of the measured time over the planned one; and of the planned rate over the
 * measured one. Both are above 0 where the plan is too fast. */
double run_miss(const measured_run *run, const time_constants *c);
double ceiling_miss(const measured_ceiling *ceiling, const time_constants *c);

/* Runs on one machine share its faults, so n of them count as the root of n. */
double run_weight(const measured_run *run);

/* Remembers its answers, as the range asks for each more than once. */
const time_constants *fit_rates(const measurements *m, source_set left_out);

/* Those, with the spreads. They are fitted to each other source's misses, as they are when that
 * source is left out too. */
time_constants fit_range(const measurements *m, source_set left_out);

void range_of(const measured_run *run, const time_constants *c, double range[2]);
