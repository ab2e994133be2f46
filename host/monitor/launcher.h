#pragma once

#include "host/monitor/usage.h"

enum { MOST_RANKS = 65536 };

/* A run that starts now, with this host's name and the rank that its launcher gave it. */
run_summary describe_launch(void);

/* Replaces %h by the host, %r by the rank (0 without one) and %% by %. */
void expand_name(const char *pattern, const run_summary *run, char *path, size_t size);
