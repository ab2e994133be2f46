#include "host/compare/evidence.h"

#include <string.h>

/* Less than any CUDA context. */
static const double least_rise_bytes = 128.0 * MIB;

static double rise_of(const usage *u, int32_t i)
{
    double peak = gpu_figures(&u->tally.gpus[i]).peak[MEMORY];
    double rise = add_known(peak, -u->gpus[i].bytes_before);
    return isnan(peak) ? NAN : fmax(0, rise);
}

/* The driver's list of processes settles it, where that names any of the job's. */
static bool is_used(const usage *u, int32_t i, bool listed)
{
    const double *c = u->tally.gpus[i].column;
    if (listed && (c[GPU_OWN_BYTES] > 0 || c[GPU_SHARED] == 1))
        return c[GPU_OWN_BYTES] > 0;
    return rise_of(u, i) > least_rise_bytes || (u->busy[i].began && c[GPU_SHARED] != 1);
}

static void count_gpu(const usage *u, int32_t i, const char *expected, evidence *e)
{
    const gpu_identity *g = &u->gpus[i];
    const double *c = u->tally.gpus[i].column;
    figures f = gpu_figures(&u->tally.gpus[i]);
    e->gpus++;
    if (*expected && strcmp(g->catalogue_id, expected) != 0 && strcmp(g->name, expected) != 0)
        e->other_model = *g->catalogue_id ? g->catalogue_id : *g->name ? g->name : "an unnamed GPU";

    /* Others may have taken or freed memory since the start, so the rise would mislead. */
    bool by_process =
        c[GPU_OWN_BYTES] > 0 && (c[GPU_SHARED] == 1 || !(c[GPU_OWN_BYTES] <= rise_of(u, i)));
    double bytes = by_process ? c[GPU_OWN_BYTES] : rise_of(u, i);
    if (!isnan(bytes) && !(bytes <= e->bytes)) {
        e->fullest = i;
        e->bytes = bytes;
        e->by_process = by_process;
    }
    if (busy_seconds(&u->busy[i]) > (e->busiest < 0 ? 0 : busy_seconds(&u->busy[e->busiest])))
        e->busiest = i;
    e->joules += f.joules;
    e->watts += f.mean[POWER];
    e->throttled_seconds = fmax(e->throttled_seconds, f.throttled_seconds);
    e->capped_seconds = fmax(e->capped_seconds, f.capped_seconds);
    e->shared |= c[GPU_SHARED] == 1;
}

evidence gather_evidence(const usage *u, const char *expected)
{
    evidence e = {
        .gpus_idle = true, .fullest = -1, .bytes = NAN, .busiest = -1, .step_seconds = NAN};
    for (int32_t i = 0; i < u->tally.count; i++)
        e.holds_gpu |= u->tally.gpus[i].column[GPU_OWN_BYTES] > 0;
    for (int32_t i = 0; i < u->tally.count; i++)
        e.gpus_idle &= !is_used(u, i, e.holds_gpu);
    for (int32_t i = 0; i < u->tally.count; i++)
        if (e.gpus_idle || is_used(u, i, e.holds_gpu))
            count_gpu(u, i, expected, &e);
    e.joules = e.gpus ? e.joules : NAN;
    e.watts = e.gpus ? e.watts / e.gpus : NAN;

    for (const run_summary *run = u->runs; run < u->runs + u->run_count; run++) {
        const step_times *s = &run->steps;
        double mean = s->count > 1 ? s->later_seconds / (s->count - 1) : s->first_seconds;
        if (mean > 0 && !(mean <= e.step_seconds)) {
            e.step_seconds = mean;
            e.steps = s->count;
        }
    }
    return e;
}

bool lacks_ranks(const usage *u)
{
    return fmax((double)u->expected_ranks, u->runs->ranks) > u->run_count;
}
