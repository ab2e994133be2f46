#pragma once

#include "base/host.h"
#include "hardware/catalogue.h"

/* Reads a table of GPUs and their prices, as a spreadsheet saves it. `prices` has a place for each
 * GPU of the catalogue, which gets its lowest price for an hour, or NAN. */
trainfit_status read_prices(const host_services *h, const char *path, const catalogue *c,
                            double *prices, notes *said, trainfit_error *err);
