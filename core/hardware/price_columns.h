/* What each column of a price list holds, from its titles. */
#pragma once

#include "formats/csv.h"
#include "hardware/catalogue.h"
#include "hardware/price_terms.h"

enum { NO_COLUMN = -1 };

typedef struct {
    csv rows;  /* from the first after the titles */
    int width; /* the number of titles */
    int name, price, count, memory, unit, money, billing, spot;
    char price_title[64], memory_title[64];
    price_terms terms;   /* in the price's title */
    price_terms above;   /* in the rows above the titles */
    bool memory_is_gpus; /* and cannot be the host's */
} price_columns;

/* `top` is the start of the list, whose separator is found here. */
trainfit_status find_price_columns(csv top, const char *path, const catalogue *c,
                                   price_columns *out, notes *said, trainfit_error *err);
