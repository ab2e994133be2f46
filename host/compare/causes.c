#include "host/compare/causes.h"

#include <ctype.h>

#include "base/strings.h"
#include "base/units.h"

/* Of the run's time: less is not worth naming. */
static const double notable_share = 0.1;
static const double low_utilization_percent = 80;

enum {
    FOR_MEMORY = 1 << COMPARED_MEMORY,
    FOR_POWER = 1 << COMPARED_POWER,
    FOR_ENERGY = 1 << COMPARED_ENERGY,
    FOR_DURATION = 1 << COMPARED_DURATION,
    FOR_STEP = 1 << COMPARED_STEP,
    FOR_TIME = FOR_DURATION | FOR_STEP,
    FOR_ALL = (1 << QUANTITIES) - 1
};

/* The sets have a bit for each quantity. */
typedef struct {
    const forecast *plan;
    const usage *run;
    const evidence *seen;
    comparison *out;
    unsigned above, below, agreeing; /* where the measurement lies */
    unsigned explained;
} inquiry;

static unsigned open_gaps(const inquiry *q)
{
    return (q->above | q->below) & ~q->explained;
}

/* Time, energy and cost all follow from the step, so its gap is spelt out before its first cause.
 */
static void state_step_gap(inquiry *q)
{
    const compared *row = &q->out->rows[COMPARED_STEP];
    add_line(&q->out->causes, "Steps were %s than planned: %s, where %s to %s was expected.",
             q->above & FOR_STEP ? "slower" : "faster", duration_label(row->measured).text,
             duration_label(row->low).text, duration_label(row->high).text);
}

/* Gives the cause only if it accounts for some gap. */
static void PRINTF_LIKE(3) blame(inquiry *q, unsigned gaps, const char *format, ...)
{
    if (!gaps)
        return;
    if (gaps & open_gaps(q) & FOR_STEP)
        state_step_gap(q);
    char sentence[1024];
    FORMAT_INTO(sentence, format);
    add_line(&q->out->causes, "%s", sentence);
    q->explained |= gaps;
}

/* These are said even where the figures agree, since that is then by chance. */
static void check_the_job(inquiry *q)
{
    const forecast *f = q->plan;
    const evidence *e = q->seen;
    double code = exit_code_of(q->run);
    const unsigned cut_short = FOR_ALL & ~FOR_STEP; /* the steps that did run keep their pace */
    if (fabs(code) > 0)
        blame(q, cut_short, "The run failed with status %.0f, so it did only part of the work%s.",
              code, f->short_of_memory ? "; the plan warned that memory was short" : "");
    else if (!is_complete(q->run))
        blame(q, cut_short, "The record is incomplete, so it covers only part of the work.");

    if (f->on_cpu) {
        blame(q, e->holds_gpu ? FOR_ALL : 0, "The plan is for the CPU, but the run used a GPU.");
        return;
    }
    if (e->gpus == 0)
        blame(q, FOR_ALL, "The plan is for %s, but the run saw no GPU.", *f->gpu ? f->gpu : "one");
    else if (e->gpus_idle)
        blame(q, FOR_ALL, "No GPU shows the run's memory or work, so it may not have used one.");
    if (e->other_model)
        blame(q, FOR_ALL & ~FOR_MEMORY, "The plan is for %s, but the run was on %s.", f->gpu,
              e->other_model);
    if (e->gpus_idle || e->gpus == f->gpus)
        return;
    if (e->gpus < f->gpus && lacks_ranks(q->run))
        blame(q, FOR_ENERGY,
              "This covers %d of the plan's %.0f GPUs; report on the records of all ranks.",
              e->gpus, f->gpus);
    else
        blame(q, FOR_ALL & ~FOR_POWER, "The plan is for %.0f GPU%s, but the run used %d.", f->gpus,
              f->gpus == 1 ? "" : "s", e->gpus);
}

static void check_memory(inquiry *q)
{
    const forecast *f = q->plan;
    const evidence *e = q->seen;
    const compared *row = &q->out->rows[COMPARED_MEMORY];
    unsigned more = q->above & FOR_MEMORY;
    if (!((q->above | q->below) & FOR_MEMORY))
        return;
    label gap = bytes_label((int64_t)fmin(fabs(row->measured - row->predicted), 0x1p62));
    if (f->on_cpu) {
        blame(q, more,
              "The host's memory is that of whole processes, and the plan counts only tensors: "
              "Python, its libraries and the data are in the other %s.",
              gap.text);
        return;
    }
    const gpu_identity *g = &q->run->gpus[e->fullest];
    if (e->bytes == 0 && g->bytes_before > 0)
        blame(q, FOR_MEMORY,
              "Memory on %s never rose above the %s in use before the run, so none of it is known "
              "to be the job's.",
              g->label, bytes_label((int64_t)g->bytes_before).text);
    else if (q->run->tally.gpus[e->fullest].column[GPU_SHARED] == 1 && !e->by_process)
        blame(q, FOR_MEMORY, "Other processes on %s may have %s %s during the run.", g->label,
              more ? "taken the other" : "freed", gap.text);
    else if (isnan(g->bytes_before) && !e->by_process)
        blame(q, more, "What was in use on %s before the run is unknown, and so is counted.",
              g->label);

    /* The plan's allocator has settled by its second step. */
    const busy_part *b = &q->run->busy[e->fullest];
    double step = fmax(q->out->rows[COMPARED_STEP].measured, f->step_seconds.value);
    double late = b->grown_at - b->start;
    if (b->began && late > fmax(5 * step, notable_share * busy_seconds(b)))
        blame(q, more,
              "Memory was still growing %s into the work, long after the first steps: longer "
              "batches, evaluation%s.",
              duration_label(late).text,
              f->expandable ? " or a leak"
                            : " or fragmentation of reserved memory, which "
                              "PYTORCH_ALLOC_CONF=expandable_segments:True lessens");
    if (row->measured >= row->low - f->cached_bytes && f->cached_bytes > 0)
        blame(q, q->below & FOR_MEMORY,
              "The plan has %s that is reserved but not allocated, and the run took %s less: its "
              "allocator may have fragmented less.",
              bytes_label((int64_t)fmin(f->cached_bytes, 0x1p62)).text, gap.text);
}

static void check_length(inquiry *q)
{
    const evidence *e = q->seen;
    double seconds = q->run->tally.run[RUN_SECONDS];
    double planned = q->plan->steps;
    const unsigned totals = FOR_DURATION | FOR_ENERGY;
    if (e->steps > 0 && fabs(e->steps / planned - 1) > notable_share)
        blame(q, (e->steps > planned ? q->above : q->below) & totals,
              "The run marked %s steps, and the plan has %s.", grouped_label(e->steps).text,
              grouped_label(planned).text);

    const busy_part *b = e->busiest < 0 || q->plan->on_cpu ? NULL : &q->run->busy[e->busiest];
    double idle = b ? seconds - busy_seconds(b) : NAN;
    if (b && idle > notable_share * seconds) {
        char power[64] = "";
        double watts = gpu_figures(&b->work).mean[POWER];
        if (!isnan(watts))
            snprintf(power, sizeof power, " While busy it drew %.0f W.", watts);
        blame(q, (q->above & totals) | (q->below & FOR_POWER),
              "The GPU was idle for %s of the %s, %s; the plan has only the steps.%s",
              duration_label(idle).text, duration_label(seconds).text,
              b->start > idle / 2 ? "mostly at the start, as when a model or data loads"
                                  : "mostly after work began, as when a checkpoint is saved",
              power);
        return;
    }
    double outside =
        seconds - q->out->rows[COMPARED_STEP].measured * (e->steps ? e->steps : planned);
    if (outside > notable_share * seconds)
        blame(q, q->above & totals,
              "%s of the %s went outside the steps, as on start-up, evaluation or saving.",
              duration_label(outside).text, duration_label(seconds).text);
}

static void check_pace(inquiry *q)
{
    const evidence *e = q->seen;
    if (e->busiest < 0 || q->plan->on_cpu)
        return;
    const busy_part *b = &q->run->busy[e->busiest];
    double seconds = busy_seconds(b);
    double percent = gpu_figures(&b->work).mean[UTILIZATION];
    /* A run that is long although its steps agree is not slow. */
    unsigned slower = (q->agreeing | q->below) & FOR_STEP ? 0 : q->above & FOR_TIME;
    if (percent < low_utilization_percent)
        blame(q, slower | (q->below & FOR_POWER),
              "While it worked, the GPU was only %.0f%% busy: it waited, as for data loading or "
              "the host.",
              percent);
    if (e->throttled_seconds > notable_share * seconds)
        blame(q, slower | (q->below & FOR_POWER),
              "A GPU was throttled by heat or its hardware for %s.",
              duration_label(e->throttled_seconds).text);
    if (e->capped_seconds > seconds / 2)
        blame(q, slower | ((q->above | q->below) & FOR_POWER),
              "A GPU was held at its power limit for %s, and drew %.0f W while busy.",
              duration_label(e->capped_seconds).text, gpu_figures(&b->work).mean[POWER]);
    if (e->shared)
        blame(q, slower | (q->above & (FOR_POWER | FOR_ENERGY)),
              "Other processes shared the GPU, and took some of its time and power.");
}

/* What a plan leaves out is to do with memory and steps. */
static void check_the_plan(inquiry *q)
{
    const notes *said = &q->plan->notes;
    unsigned open = open_gaps(q) & (FOR_MEMORY | FOR_TIME);
    for (const note *n = said->items; n && n < said->items + said->count; n++)
        if (n->kind == NOTE_NOT_MODELLED)
            blame(q, open, "Not modelled in the plan: %s", n->sentence);
}

/* A total that is off the same way as one of its factors needs no cause of its own. */
static unsigned without_consequences(const inquiry *q, unsigned gaps)
{
    const unsigned sides[] = {q->above, q->below};
    for (size_t i = 0; i < COUNT(sides); i++) {
        if (sides[i] & FOR_STEP)
            gaps &= ~(sides[i] & FOR_DURATION);
        if (sides[i] & (FOR_POWER | FOR_DURATION))
            gaps &= ~(sides[i] & FOR_ENERGY);
    }
    return gaps;
}

typedef struct {
    char text[80];
} name_list;

static name_list names_of(unsigned set)
{
    name_list list = {""};
    for (quantity which = 0; which < QUANTITIES; which++)
        if (set >> which & 1)
            append_item(list.text, sizeof list.text, set >> which == 1 ? " and " : ", ",
                        quantity_name(which));
    return list;
}

static void conclude(inquiry *q)
{
    const forecast *f = q->plan;
    bool counted = q->out->step_from == STEP_GIVEN || q->out->step_from == STEP_REGIONS;
    blame(q, open_gaps(q) & FOR_STEP,
          "Nothing in the record explains that. If the run had the plan's %s, the planned speed "
          "is off, and --correct-profile mends the next plan.",
          counted ? "batch, length and kernels" : "batch, length, kernels and number of steps");
    unsigned open = without_consequences(q, open_gaps(q));
    blame(q, open,
          "Nothing in the record explains the gap in %s: check that the job ran as planned.",
          names_of(open).text);
    if (isnan(f->step_seconds.value))
        blame(q, FOR_TIME, "The plan has no speed, so there is no time to compare.");
    else if (isnan(f->total_seconds.value))
        blame(q, FOR_DURATION,
              "The plan has no run length, so no duration or energy; give it --steps, --samples or "
              "--tokens.");
    if (q->out->step_from == STEP_UNKNOWN && !isnan(f->step_seconds.value))
        blame(q, FOR_STEP,
              "No step was measured; give --step-seconds, or mark regions named step.");

    name_list same = names_of(q->agreeing);
    same.text[0] = (char)toupper((unsigned char)same.text[0]);
    blame(q, q->agreeing, "%s agree%s with the plan, within the expected error.", same.text,
          q->agreeing & (q->agreeing - 1) ? "" : "s");
}

void find_causes(const forecast *f, const usage *u, const evidence *e, comparison *c)
{
    inquiry q = {.plan = f, .run = u, .seen = e, .out = c};
    for (quantity which = 0; which < QUANTITIES; which++) {
        const compared *row = &c->rows[which];
        q.above |= (unsigned)(row->measured > row->high) << which;
        q.below |= (unsigned)(row->measured < row->low) << which;
        q.agreeing |= (unsigned)agrees(row) << which;
    }
    check_the_job(&q);
    check_memory(&q);
    check_length(&q);
    check_pace(&q);
    check_the_plan(&q);
    conclude(&q);
}
