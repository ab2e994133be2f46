#include "host/compare/compare.h"

#include "base/strings.h"
#include "base/units.h"
#include "host/compare/causes.h"

/* How far a measurement may be from a prediction, either way, where the plan gives no range. */
static const double memory_tolerance = 1.10;
static const double power_tolerance = 1.20;
static const double time_tolerance = 1.25;

static compared beside(double predicted, double measured, double tolerance)
{
    return (compared){predicted, measured, predicted / tolerance, predicted * tolerance};
}

static compared beside_time(const prediction *p, double measured)
{
    if (p->low <= p->value && p->value <= p->high)
        return (compared){p->value, measured, p->low, p->high};
    return beside(p->value, measured, time_tolerance);
}

static double measure_step(const forecast *f, usage *u, const evidence *e, double given,
                           step_source *from)
{
    *from = isnan(given) ? STEP_REGIONS : STEP_GIVEN;
    if (!isnan(given))
        return given;
    if (e->steps == 1)
        add_note(&u->notes, NOTE_WARNING, "step_time",
                 "The step time is that of the only region named step, and a first step is slow.");
    if (e->steps > 0)
        return e->step_seconds;

    /* The rest takes for granted that all of the plan's steps ran. */
    *from = STEP_UNKNOWN;
    if (isnan(f->steps) || has_failed(u))
        return NAN;
    bool told = !f->on_cpu && !isnan(total_figures(&u->tally, u->gpus).mean[UTILIZATION]);
    if (told && e->busiest < 0)
        return NAN;
    *from = told ? STEP_BUSY_PART : STEP_WHOLE_RUN;
    double seconds = told ? busy_seconds(&u->busy[e->busiest]) : u->tally.run[RUN_SECONDS];
    add_note(&u->notes, NOTE_ASSUMPTION, "step_time",
             "The measured step is the %s %s, over the plan's %s steps; --step-seconds gives the "
             "real one.",
             duration_label(seconds).text,
             told ? "in which the GPU was busy" : "of the whole run, start-up included",
             grouped_label(f->steps).text);
    return seconds / f->steps;
}

static void note_memory(usage *u, const evidence *e)
{
    const gpu_identity *g = &u->gpus[e->fullest];
    if (e->by_process)
        add_note(&u->notes, NOTE_ASSUMPTION, "process_memory",
                 "The memory beside the plan's is what the run's own processes held on %s, which "
                 "is read once a second.",
                 g->label);
    else if (g->bytes_before >= 0.01 * e->bytes && g->bytes_before > 0)
        add_note(&u->notes, NOTE_ASSUMPTION, "earlier_memory",
                 "The memory beside the plan's leaves out the %s that was in use on %s before the "
                 "run.",
                 bytes_label((int64_t)g->bytes_before).text, g->label);
}

void compare_run(const forecast *f, usage *u, double given_step_seconds, comparison *out)
{
    const double *run = u->tally.run;
    evidence e = gather_evidence(u, f->on_cpu ? "" : f->gpu);
    *out = (comparison){.correction = NAN};
    copy_string(out->job, sizeof out->job, f->job);
    copy_string(out->gpu, sizeof out->gpu, f->gpu);
    for (const note *n = f->notes.items; n && n < f->notes.items + f->notes.count; n++)
        if (n->kind == NOTE_ASSUMPTION)
            keep_note(&u->notes, *n);

    compared *rows = out->rows;
    rows[COMPARED_MEMORY] =
        beside(f->device_bytes, f->on_cpu ? run[RUN_HOST_BYTES] : e.bytes, memory_tolerance);
    rows[COMPARED_POWER] = beside(
        f->watts, f->on_cpu ? run[RUN_HOST_JOULES] / run[RUN_SECONDS] : e.watts, power_tolerance);
    rows[COMPARED_DURATION] = beside_time(&f->total_seconds, run[RUN_SECONDS]);
    rows[COMPARED_STEP] =
        beside_time(&f->step_seconds, measure_step(f, u, &e, given_step_seconds, &out->step_from));

    /* Energy has the errors of both power and time. */
    const compared *time = &rows[COMPARED_DURATION];
    compared *energy = &rows[COMPARED_ENERGY];
    *energy = beside(f->joules, f->on_cpu ? run[RUN_HOST_JOULES] : e.joules, power_tolerance);
    if (!isnan(time->predicted)) {
        energy->low *= time->low / time->predicted;
        energy->high *= time->high / time->predicted;
    }

    if (!f->on_cpu && e.fullest >= 0)
        note_memory(u, &e);
    if (!isnan(f->watts) || !isnan(f->joules))
        add_note(&u->notes, NOTE_ASSUMPTION, "energy_model",
                 "The plan's power and energy come from a model that is unvalidated.");
    find_causes(f, u, &e, out);
}
