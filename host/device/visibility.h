#pragma once

/* Applies a list such as CUDA_VISIBLE_DEVICES, or NULL for none, to devices with those UUIDs. Fills
 * `chosen` with the indices of those that stay, in their new order, and returns how many. */
int visible_devices(const char *list, const char *const *uuids, int count, int *chosen);
