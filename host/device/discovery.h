#pragma once

#include "host/device/machine.h"

/* `m` borrows the catalogue, must not move, and is the caller's to machine_close, also on failure.
 */
trainfit_status machine_open(machine *m, const catalogue *c, trainfit_error *err);
