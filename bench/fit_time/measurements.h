/* Other people's measurements of real GPUs, ready to be planned again and again. */
#pragma once

#include "plan/plan.h"

enum { MOST_MEASUREMENTS = 256 };

typedef struct {
    char id[32];
    const char *source;
    int on_its_machine; /* the runs of its source on its GPU */
    double step_seconds;
    basis basis;
    plan plan;
    planner planner;
    const workload *workload;
} measured_run;

typedef struct {
    const gpu *gpu;
    double flops;
} measured_ceiling;

/* A source's runs are next to each other. */
typedef struct {
    measured_run runs[MOST_MEASUREMENTS];
    measured_ceiling ceilings[MOST_MEASUREMENTS];
    int run_count, ceiling_count;
    catalogue catalogue;
} measurements;

/* `out` must be zeroed, and lasts as long as the program. */
trainfit_status read_measurements(const char *runs, const char *ceilings, const char *models,
                                  measurements *out, trainfit_error *err);

double planned_seconds(const measured_run *run, const time_constants *c);
