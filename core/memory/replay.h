/* Plays a timeline through the caching allocator: the set-up, and then two steps, because the
 * optimizer's state appears in the first and the cache settles in the second. */
#pragma once

#include "memory/timeline.h"

typedef struct {
    int64_t batch, capacity, workspace_bytes;
    bool expandable;
} replay_settings;

typedef struct {
    bool ran; /* to the end; if not, the other figures mean nothing */
    int64_t peak_allocated, peak_reserved;
    int64_t least_refused; /* any capacity from peak_reserved to below this gives the same result */
    event peak;            /* the request that reached peak_allocated */
    bool peak_in_second_step;
    int workspaces_at_peak;
} replay_result;

trainfit_status replay(const timeline *line, replay_settings settings, replay_result *out,
                       trainfit_error *err);

/* Whether a tensor was on the device at the replay's peak. */
bool live_at_peak(const timeline *line, const replay_result *result, int32_t tensor);
