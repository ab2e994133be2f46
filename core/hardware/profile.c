#include "hardware/profile.h"

#include <stdlib.h>
#include <string.h>

void profile_free(profile *p)
{
    free(p->matmuls);
    notes_free(&p->notes);
    *p = (profile){0};
}

const char *profiled_name(const profile *p)
{
    if (*p->gpu)
        return p->gpu;
    return p->architecture == ARCH_CPU || !*p->name ? p->device : p->name;
}

const matmul_rate *best_matmul(const profile *p, const char *type)
{
    const matmul_rate *best = NULL;
    for (const matmul_rate *r = p->matmuls; r < p->matmuls + p->matmul_count; r++)
        if (strcmp(r->type, type) == 0 && (!best || r->flops_per_second > best->flops_per_second))
            best = r;
    return best;
}

/* On a whole grid this is trilinear. Where large shapes were too slow to measure, the nearest ones
 * stand in. */
double matmul_rate_at(const profile *p, const char *type, double m, double n, double k)
{
    double least = INFINITY;
    double most = 0;
    for (const matmul_rate *r = p->matmuls; r < p->matmuls + p->matmul_count; r++) {
        least = fmin(least, (double)min64(r->m, min64(r->n, r->k)));
        most = fmax(most, (double)max64(r->m, max64(r->n, r->k)));
    }
    double wanted[3] = {m, n, k};
    double filled = 1; /* a matmul below the grid takes as long as one on its edge */
    for (int i = 0; i < 3; i++) {
        filled *= fmin(1, wanted[i] / least);
        wanted[i] = fmin(most, fmax(least, wanted[i]));
    }

    double weights = 0;
    double logs = 0;
    double nearest = NAN;
    double nearest_distance = INFINITY;
    for (const matmul_rate *r = p->matmuls; r < p->matmuls + p->matmul_count; r++) {
        if (strcmp(r->type, type) != 0)
            continue;
        const int64_t measured[3] = {r->m, r->n, r->k};
        double weight = 1;
        double distance = 0;
        for (int i = 0; i < 3; i++) {
            double steps = fabs(log((double)measured[i] / wanted[i])) / log(SHAPE_RATIO);
            weight *= fmax(0, 1 - steps);
            distance += steps * steps;
        }
        weights += weight;
        logs += weight * log(r->flops_per_second);
        if (distance < nearest_distance) {
            nearest_distance = distance;
            nearest = r->flops_per_second;
        }
    }
    return filled * (weights > 1e-9 ? exp(logs / weights) : nearest);
}

double stream_rate_at(const profile *p, double bytes)
{
    const stream_rate *above = p->streams;
    while (above + 1 < p->streams + p->stream_count && (double)above->bytes < bytes)
        above++;
    if (above == p->streams || (double)above->bytes <= bytes)
        return above->bytes_per_second;
    const stream_rate *below = above - 1;
    double share =
        log(bytes / (double)below->bytes) / log((double)above->bytes / (double)below->bytes);
    return below->bytes_per_second * pow(above->bytes_per_second / below->bytes_per_second, share);
}
