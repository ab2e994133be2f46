/* A plan's predictions beside what a run used. NAN is what is not known. */
#pragma once

#include "host/compare/forecast.h"
#include "host/monitor/usage.h"
#include "spec/job.h"

typedef enum {
    COMPARED_MEMORY, /* the peak of the fullest GPU, or of the host for a CPU's plan */
    COMPARED_POWER,  /* the mean of each GPU */
    COMPARED_ENERGY,
    COMPARED_DURATION,
    COMPARED_STEP,
    QUANTITIES
} quantity;

typedef struct {
    double predicted, measured;
    double low, high; /* what was expected of the measurement */
} compared;

typedef enum { STEP_UNKNOWN, STEP_GIVEN, STEP_REGIONS, STEP_BUSY_PART, STEP_WHOLE_RUN } step_source;

typedef struct {
    char job[256], gpu[128]; /* the plan's */
    compared rows[QUANTITIES];
    step_source step_from;
    notes causes; /* all of the kind NOTE_WARNING */

    double correction;         /* the factor that was stored */
    char profile[OPTION_TEXT]; /* and where, or empty */
} comparison;

const char *quantity_name(quantity which);

/* Of the prediction: above 0 if that was too high. */
static inline double relative_error(const compared *c)
{
    return c->measured > 0 ? c->predicted / c->measured - 1 : NAN;
}

static inline bool is_compared(const compared *c)
{
    return !isnan(c->predicted + c->measured);
}

static inline bool agrees(const compared *c)
{
    return c->measured >= c->low && c->measured <= c->high;
}
