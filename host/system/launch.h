/* Where this process runs, and as which rank. */
#pragma once

#include "base/common.h"

enum { MOST_RANKS = 65536, HOST_NAME = 72 };

typedef struct {
    char host[HOST_NAME];
    double rank, ranks; /* NAN without a launcher */
} launch_place;

launch_place describe_launch(void);

/* Replaces %h by the host, %r by the rank (0 without one) and %% by %. */
void expand_name(const char *pattern, const char *host, double rank, char *path, size_t size);
