/* Writes the record of a made-up run through the real writer, without waiting for it. */
#pragma once

#include "base/common.h"

/* GPU number n has the UUID "GPU-n", draws 100 W and holds n + 1 GiB. The host draws 10 W.
 * Without `ranks`, there was no launcher. */
typedef struct {
    const char *path, *host;
    int rank, ranks, first_gpu, gpus;
    double started, seconds;
    int exit_code;
    bool killed;
} synthetic_run;

bool write_synthetic_record(const synthetic_run *run);
