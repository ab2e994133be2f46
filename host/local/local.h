#pragma once

#include "base/host.h"

/* This machine's files and devices, and the Hub. */
extern const host_services local_host;
