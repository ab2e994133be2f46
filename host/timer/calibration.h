/* A few real steps of a model, and the whole run that they imply. What is not known is NAN. */
#pragma once

#include "host/timer/timing.h"

typedef struct {
    job options;
    timing steps; /* those after the warm-up */
    double last_loss, validation_seconds, checkpoint_seconds, checkpoint_bytes;
    double allocated_bytes, reserved_bytes, peak_allocated_bytes;
    double train_flops, total_seconds, total_joules;
} calibration;

/* `out` must be zeroed, and its `steps` are the caller's to timing_free, also on failure.
 * The trainer's functions run in the caller's locale, so this does not switch it. */
trainfit_status calibrate_model(const trainfit_trainer *trainer, const job *options,
                                calibration *out, trainfit_error *err);
