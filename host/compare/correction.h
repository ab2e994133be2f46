/* Stores in a profile how far a measured step was from its prediction. */
#pragma once

#include "host/compare/comparison.h"

/* Refuses what is wrong whatever the run shows, so that it can be asked before one starts. */
trainfit_status check_correctable(const forecast *f, const char *path, trainfit_error *err);

/* On success `c` says what was stored. Otherwise the file is as it was. */
trainfit_status correct_profile(const forecast *f, usage *u, const char *path, comparison *c,
                                trainfit_error *err);
