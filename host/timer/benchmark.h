#pragma once

#include "hardware/profile.h"
#include "spec/job.h"

/* Measures the chosen device's matmuls, bandwidth and launches, within `options->seconds`.
 * Refuses at once an `output` that the profile may not be saved in.
 * `out` must be zeroed, and is the caller's to profile_free, also on failure. */
trainfit_status benchmark_device(const job *options, trainfit_progress_fn *progress, void *context,
                                 profile *out, trainfit_error *err);
