/* Saves profiles, and never at the cost of another device's or of a correction. */
#pragma once

#include "hardware/profile.h"

/* Refuses to lose a profile of another device, or a correction. Needs only the names in `p`, so it
 * can be asked before the measuring. profile_save asks again. */
trainfit_status profile_check_replaceable(const profile *p, const char *path, trainfit_error *err);
trainfit_status profile_save(const profile *p, const char *path, trainfit_error *err);

/* Replaces the correction in a profile and keeps the rest, whole or not at all. Where there is no
 * file, it makes one for the catalogue's `gpu_id`. */
trainfit_status profile_correct(const char *path, const char *gpu_id, const step_correction *c,
                                trainfit_error *err);
