#pragma once

#include "configs/reader.h"

/* The fsdp_config of an accelerate config, whose defaults are not the Trainer's. */
void read_launchers_fsdp(reader *r);
