#pragma once

#include "base/error.h"

/* Refuses YAML that is past a limit, without building it. Other faults are left to the builder. */
trainfit_status check_yaml_limits(const char *path, const char *text, trainfit_error *err);
