/* FSDP's and ZeRO's parts of a spec. */
#pragma once

#include <stdint.h>

#include "spec/choices.h"

struct trainfit_options;

typedef struct {
    bool reshard;
    bool keeps_whole_gradients; /* under no_sync */
} fsdp_spec;

typedef struct {
    int64_t bucket, live, reuse, sub_group; /* in elements */
} zero_spec;

fsdp_spec fsdp_spec_of(const struct trainfit_options *j);
zero_spec zero_spec_of(const struct trainfit_options *j);
