/* What a list of timings says: its centre, its spread, and whether it is steady. */
#pragma once

#include "base/common.h"

/* Welford's running mean and sum of squared deviations. A zeroed one is empty. */
typedef struct {
    double count, mean, squares;
} moments;

static inline void moments_add(moments *m, double value)
{
    double before = value - m->mean;
    m->mean += before / ++m->count;
    m->squares += before * (value - m->mean);
}

/* Half the width of Student's 95% interval for the mean; NAN for fewer than two values. */
double half_interval(const moments *m);

enum { QUANTILES = 5 };
extern const int quantile_percents[QUANTILES];

typedef struct {
    double mean, deviation, half_interval; /* the sample's standard deviation */
    double least, median, most, quantile[QUANTILES];
    int32_t outliers;
    double mean_without_outliers;
    double drift; /* from the first third to the last, as a share of the median; NAN if too few */
    bool drifts;  /* by enough to matter, and by more than the noise explains */
} summary;

/* `values` are in the order of time, and at least one. False if memory ran out. */
bool summarize(const double *values, int32_t count, summary *out);
