/* From the options as a user gives them to what the simulator reads. */
#pragma once

#include "spec/job.h"
#include "spec/spec.h"

/* What a search varies without touching the job. */
typedef struct {
    int precision; /* not auto */
    sdpa_kernels sdpa;
    bool one_sample;
} run_conditions;

/* Of a settled job, which the result borrows. */
spec spec_of(const job *j, run_conditions on);

behaviours behaviours_of(const job *j);

/* On a recent GPU: for counting parameters, which no kernel changes. */
static inline spec usual_spec_of(const job *j)
{
    return spec_of(j, (run_conditions){job_precision(j, true), SDPA_FLASH, j->batch == 1});
}
