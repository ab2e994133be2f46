/* GPUs as those who rent them out write them: "8x A100 (40 GB) PCIe". */
#pragma once

#include "hardware/catalogue.h"

typedef struct {
    const gpu *gpu; /* NULL if the catalogue has no such card */
    double count;   /* 0 if the name gives none */
} offer;

/* "sxm", "pcie" or "nvl" if that is all that `text` says, as in "SXM5"; otherwise "". */
const char *form_named(const char *text);

/* `form` and `gb`, unless they are "" and 0, are what other columns say of the card. */
offer offer_named(const catalogue *c, const char *name, const char *form, double gb, notes *said);
