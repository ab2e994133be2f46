/* What a stored trace leaves out. */
#pragma once

#include "formats/keys.h"

/* The sentences of the header's not_modelled, each with its entry in bounds. */
void read_gaps(key_reader *header, notes *into);
