#pragma once

#include "spec/job.h"

/* Refuses options that contradict each other, and settles those that follow from others. */
trainfit_status job_settle(job *j, notes *said, trainfit_error *err);
