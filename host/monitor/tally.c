#include "host/monitor/tally.h"

#include <stdlib.h>

bool tally_init(tally *t, int32_t gpus)
{
    t->gpus = calloc((size_t)gpus + 1, sizeof *t->gpus);
    t->count = t->gpus ? gpus : 0;
    tally_clear(t);
    return t->gpus != NULL;
}

void tally_free(tally *t)
{
    free(t->gpus);
    *t = (tally){0};
}

void clear_row(double *row, int columns)
{
    for (int i = 0; i < columns; i++)
        row[i] = NAN;
}

void tally_clear(tally *t)
{
    clear_row(t->run, RUN_COLUMNS);
    t->run[RUN_SECONDS] = t->run[RUN_SAMPLES] = 0;
    for (int32_t i = 0; i < t->count; i++)
        clear_row(t->gpus[i].column, GPU_COLUMNS);
}

void add_row(double *to, const double *from, int sums, int columns, double share)
{
    for (int i = 0; i < sums; i++)
        to[i] = add_known(to[i], from[i] * share);
    for (int i = sums; i < columns; i++)
        to[i] = from[i] > to[i] || isnan(to[i]) ? from[i] : to[i];
}

void tally_add(tally *to, const tally *from, double share)
{
    add_row(to->run, from->run, RUN_SUMS, RUN_COLUMNS, share);
    for (int32_t i = 0; i < to->count; i++)
        add_row(to->gpus[i].column, from->gpus[i].column, GPU_SUMS, GPU_COLUMNS, share);
}
