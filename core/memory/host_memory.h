/* What a rank keeps in its host's memory. */
#pragma once

#include "base/error.h"
#include "program/program.h"

typedef struct {
    int64_t loading_bytes;       /* at the peak of the set-up */
    int64_t first_loading_bytes; /* what the first rank of each machine holds on top of that */
    int64_t training_bytes;      /* at the peak of a step, with paged state */
    int64_t saving_bytes; /* what the first rank holds on top while it gathers a checkpoint */
} host_memory;

trainfit_status sum_host_memory(const program *prog, int64_t batch, host_memory *out,
                                trainfit_error *err);

/* Of the first machine, in its fullest phase. PHASE_OPTIMIZER stands for all of training. */
typedef struct {
    int64_t bytes;
    phase phase;
} machine_peak;

machine_peak peak_of_machine(const host_memory *host, int64_t ranks);
