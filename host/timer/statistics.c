#include "host/timer/statistics.h"

#include <stdlib.h>
#include <string.h>

const int quantile_percents[QUANTILES] = {5, 25, 75, 95, 99};

/* The 97.5th percentile: tabulated, and then Abramowitz and Stegun's 26.7.5, to four digits. */
static double student_t(double freedom)
{
    static const double few[] = {12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469};
    if (freedom <= (double)(int)COUNT(few))
        return few[(int)freedom - 1];
    double inverse = 1 / freedom;
    return 1.959964 + inverse * (2.37227 + inverse * (2.8225 + inverse * (2.556 + inverse * 1.59)));
}

double half_interval(const moments *m)
{
    if (m->count < 2)
        return NAN;
    return student_t(m->count - 1) * sqrt(m->squares / (m->count - 1) / m->count);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void sort_into(double *work, const double *values, int32_t count)
{
    memcpy(work, values, (size_t)count * sizeof *work);
    qsort(work, (size_t)count, sizeof *work, ascending);
}

/* Interpolated, as NumPy's is by default. */
static double quantile_of(const double *sorted, int32_t count, double share)
{
    double position = share * (count - 1);
    int32_t below = (int32_t)position;
    int32_t above = below + (below + 1 < count);
    return sorted[below] + (position - below) * (sorted[above] - sorted[below]);
}

typedef struct {
    double median, deviation; /* from the median absolute deviation, as if it were normal */
} robust;

static robust robust_of(double *work, const double *values, int32_t count)
{
    sort_into(work, values, count);
    double median = quantile_of(work, count, 0.5);
    for (int32_t i = 0; i < count; i++)
        work[i] = fabs(work[i] - median);
    qsort(work, (size_t)count, sizeof *work, ascending);
    return (robust){median, 1.4826 * quantile_of(work, count, 0.5)};
}

/* Iglewicz and Hoaglin's rule, but never within a tenth of the median. */
static void find_outliers(double *work, const double *values, int32_t count, summary *out)
{
    robust all = robust_of(work, values, count);
    double reach = fmax(3.5 * all.deviation, all.median / 10);
    moments usual = {0};
    for (int32_t i = 0; i < count; i++)
        if (fabs(values[i] - all.median) <= reach)
            moments_add(&usual, values[i]);
    out->outliers = count - (int32_t)usual.count;
    out->mean_without_outliers = usual.mean;
}

static void find_drift(double *work, const double *values, int32_t count, summary *out)
{
    enum { FEWEST_IN_A_THIRD = 4 };
    const double least_share = 0.05;
    int32_t third = count / 3;
    out->drift = NAN;
    if (third < FEWEST_IN_A_THIRD || out->median <= 0)
        return;
    robust first = robust_of(work, values, third);
    robust last = robust_of(work, values + count - third, third);
    double change = last.median - first.median;
    double standard_error = 1.253 * hypot(first.deviation, last.deviation) / sqrt(third);
    out->drift = change / out->median;
    out->drifts = fabs(out->drift) > least_share && fabs(change) > 3 * standard_error;
}

bool summarize(const double *values, int32_t count, summary *out)
{
    double *work = malloc((size_t)count * sizeof *work);
    if (!work)
        return false;
    moments all = {0};
    for (int32_t i = 0; i < count; i++)
        moments_add(&all, values[i]);
    sort_into(work, values, count);
    *out = (summary){.mean = all.mean,
                     .deviation = count > 1 ? sqrt(all.squares / (count - 1)) : NAN,
                     .half_interval = half_interval(&all),
                     .least = work[0],
                     .median = quantile_of(work, count, 0.5),
                     .most = work[count - 1]};
    for (int i = 0; i < QUANTILES; i++)
        out->quantile[i] = quantile_of(work, count, quantile_percents[i] / 100.0);
    find_outliers(work, values, count, out);
    find_drift(work, values, count, out);
    free(work);
    return true;
}
