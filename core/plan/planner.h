/* Simulates and replays a job on demand, and remembers: the searches ask many like questions. */
#pragma once

#include "memory/replay.h"
#include "memory/sums.h"
#include "plan/subject.h"
#include "time/roofline.h"
#include "trainers/simulate.h"

typedef struct remembered {
    replay_settings settings;
    replay_result result;
    struct remembered *next;
} remembered;

/* The job's program on one class of GPU, for batch 1 or for the larger ones. */
typedef struct simulation {
    int precision;
    kernel_class kernels;
    int64_t pad_multiple;
    int64_t batch;          /* as job_simulated_batch gives it */
    const program *program; /* `simulated`, or the recording's */
    program simulated;
    timeline timeline;
    workload workload;
    int64_t summed_batch; /* of `totals` */
    tensor_totals totals;
    remembered *replays;
    struct simulation *next;
} simulation;

/* Between questions, the job may change in its batch, its allocator, and among accumulations
 * above 1. */
typedef struct planner {
    const subject *subject;
    job job; /* resolved for the model; its precision may still be auto */
    layer_detail detail;
    simulation *simulations;
    struct planner *usual; /* of the same job at --mean-seq */
    arena work;
    trainfit_error *err;
} planner;

void planner_free(planner *p);

/* Frees the simulations that the job's own batch does not use, so that others reuse their pages. */
void planner_forget_other_batches(planner *p);

/* The planner owns the simulation. */
trainfit_status planner_simulate(planner *p, const hardware *h, int64_t batch, simulation **out);
tensor_totals simulation_totals(simulation *s, int64_t batch);

trainfit_status planner_replay(planner *p, const hardware *h, int64_t batch, int64_t capacity,
                               replay_result *out);

/* The replay that a plan's figures come from: within the device if the job runs there, and
 * otherwise without a limit. */
trainfit_status planner_replay_own(planner *p, const hardware *h, replay_result *out,
                                   int64_t *capacity);

/* Whether the job can run there at all: its precision, its kernels, and what it was traced for. */
bool planner_supports(const planner *p, const hardware *h);

static inline cluster cluster_of(const job *j)
{
    return (cluster){j->gpus, j->gpus_per_node, j->network * 1e9 / 8,
                     j->attention == ATTENTION_FLASH && j->flash_version == FLASH_2};
}

/* Of the job's own batch, at its usual length; NAN if the step is not the user's. `flops` may be
 * NULL. */
trainfit_status planner_time(planner *p, const hardware *h, step_cost *cost, flop_counts *flops);
