#include "host/timer/timing.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"

#define WARN(t, code, ...) add_note(&(t)->notes, NOTE_WARNING, code, __VA_ARGS__)

static void take_gpu_usage(timing *t, const gpu_row *row)
{
    figures f = gpu_figures(row);
    t->watts = f.joules / row->column[GPU_SECONDS];
    t->throttled_seconds = f.throttled_seconds;
    if (t->peak_source != MEMORY_ALLOCATED) {
        t->peak_source = MEMORY_DEVICE;
        t->peak_bytes = f.peak[MEMORY];
    }
    if (f.throttled_seconds > 0)
        WARN(t, "throttled", "%s was slowed by heat or its power supply for %s.", t->device,
             duration_label(f.throttled_seconds).text);
    if (f.capped_seconds > row->column[GPU_SECONDS] / 10)
        WARN(t, "power_limit",
             "%s was throttled to its power limit for %s; a long run may be slower still.",
             t->device, duration_label(f.capped_seconds).text);
    if (row->column[GPU_SHARED] == 1)
        WARN(t, "shared_gpu", "Other processes shared %s; its time and energy include them.",
             t->device);
}

static void take_usage(timing *t, const usage *seen)
{
    const double shortest_seconds = 1; /* ten steps of a GPU's sensor */
    const double *run = seen->tally.run;
    bool on_cpu = strcmp(t->device, "cpu") == 0;
    t->watts = on_cpu ? run[RUN_HOST_JOULES] / run[RUN_SECONDS] : NAN;
    t->throttled_seconds = on_cpu ? t->cpu_throttled_seconds : NAN;
    if (t->peak_source != MEMORY_ALLOCATED)
        t->peak_bytes = on_cpu ? run[RUN_HOST_BYTES] : NAN;
    for (int32_t i = 0; i < seen->tally.count; i++)
        if (strcmp(seen->gpus[i].label, t->device) == 0)
            take_gpu_usage(t, &seen->tally.gpus[i]);
    if (!(t->watts > 0))
        t->watts = NAN;
    t->call_joules = t->watts * t->summary.mean;

    if (!on_cpu && !isnan(t->watts) && run[RUN_SECONDS] < shortest_seconds)
        WARN(t, "short_run",
             "Energy is rough: the calls took %s, and the sensor needs a second or more.",
             duration_label(run[RUN_SECONDS]).text);
    if (t->cpu_throttled_seconds > run[RUN_SECONDS] / 50)
        WARN(t, "cpu_quota",
             "The container's CPU quota throttled this process for %s; use fewer threads.",
             duration_label(t->cpu_throttled_seconds).text);
}

static void review_calls(timing *t, const job *options)
{
    const double wide = 0.05;
    const summary *s = &t->summary;
    if (s->drifts)
        WARN(t, "drift", "Drift: the last third of the calls is %.0f%% %s.", fabs(s->drift) * 100,
             s->drift > 0 ? "slower than the first; look for heat, other work or a leak"
                          : "faster than the first; warm up for longer");
    double pull = s->mean / s->mean_without_outliers - 1;
    if (s->outliers && fabs(pull) > 0.01)
        WARN(t, "outliers",
             "%d outlier%s in %d calls move%s the mean by %+.0f%%; trust the median.", s->outliers,
             s->outliers == 1 ? "" : "s", t->count, s->outliers == 1 ? "s" : "", pull * 100);
    if (t->late_calls > t->count / 2)
        WARN(t, "other_streams",
             "Other CUDA streams were still at work after most calls, and that is not timed; "
             "make the caller's stream wait for them.");

    double width = s->half_interval / s->mean;
    if (width > options->tolerance)
        WARN(t, "wide_interval",
             "After %d calls the mean is known to %.2g%%, not to %.2g%%; allow more seconds.",
             t->count, width * 100, options->tolerance * 100);
    else if (width > wide && isnan(options->tolerance))
        WARN(t, "wide_interval", "The mean is known only to %.0f%%; %s.", width * 100,
             options->command == FOR_MEASURE ? "give a tolerance to go on until that is tight"
                                             : "run more steps");
}

trainfit_status conclude_timing(timing *t, const job *options, const usage *seen,
                                trainfit_error *err)
{
    if (!summarize(t->seconds, t->count, &t->summary))
        return out_of_memory(err);
    take_usage(t, seen);
    review_calls(t, options);
    return t->notes.lost ? out_of_memory(err) : TRAINFIT_OK;
}

void timing_free(timing *t)
{
    free(t->seconds);
    notes_free(&t->notes);
    *t = (timing){0};
}
