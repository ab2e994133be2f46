/* A GPU's utilization and memory, added up from the fdinfo of the processes that have it open.
 * Without privileges, only the user's own processes are seen. */
#pragma once

#include "base/common.h"

enum { DRM_ENGINES = 4 };

typedef struct {
    const char *root;
    double due;                                   /* the time of the next scan */
    double busy[DRM_ENGINES], clock[DRM_ENGINES]; /* in ns on i915, and in cycles on xe */
    double busy_percent, resident_bytes;          /* NAN if no client is seen */
} drm_clients;

drm_clients new_drm_clients(const char *root);

/* Scans again if it is time to; `bus` is the card's PCI address. */
void update_drm_clients(drm_clients *c, const char *bus);
