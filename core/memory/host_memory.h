/* What a rank keeps in its host's memory. */
#pragma once

#include "base/error.h"
#include "program/program.h"

typedef struct {
    int64_t training_bytes; /* at its peak, with paged state */
    int64_t saving_bytes;   /* what the first rank holds on top while it gathers a checkpoint */
} host_memory;

trainfit_status sum_host_memory(const program *prog, int64_t batch, host_memory *out,
                                trainfit_error *err);
