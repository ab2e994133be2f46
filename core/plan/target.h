/* Finds the model, and the training file if there is one, that a plan's target stands for. */
#pragma once

#include "plan/subject.h"

trainfit_status open_target(subject *s, const char *target, const job *j, notes *said,
                            trainfit_error *err);

/* The words end in NULL. One alone is a line for a shell. */
trainfit_status open_command(subject *s, const char *const *words, const job *j, notes *said,
                             trainfit_error *err);
