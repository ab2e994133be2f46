/* These margins decide only whether to replay, and are in no figure. In 1,400 random jobs the
 * largest capacity that failed was 1.13 times the estimate for the same trace, and 1.32 for
 * another. tests/test_properties.c holds the answers to those of replays. */
#include "plan/room.h"

static const double same_trace_margin = 1.25;
static const double other_trace_margin = 1.5;
#define SEGMENTS_ROUNDED (64 * MIB)

static double weight_bytes(const simulation *s)
{
    return (double)s->trace->inventory.local_weight_bytes;
}

/* The tensors beyond the weights, and what the known replay lost between its own. */
static double ample_bytes(simulation *s, int64_t batch, simulation *known, remembered *r)
{
    if (!r->tensor_peak_bytes)
        r->tensor_peak_bytes = simulation_totals(known, r->settings.batch).peak_bytes;
    double beyond = (double)simulation_totals(s, batch).peak_bytes - weight_bytes(s);
    double known_peak = (double)r->tensor_peak_bytes;
    double lost = fmax(0, (double)r->result.peak_reserved - known_peak) *
                  fmax(1, beyond / fmax(1, known_peak - weight_bytes(known)));
    bool same = s == known && batch == r->settings.batch;
    return weight_bytes(s) + (beyond + lost) * (same ? same_trace_margin : other_trace_margin);
}

static bool surely_runs(planner *p, simulation *s, const hardware *h, int64_t batch,
                        int64_t capacity)
{
    for (simulation *known = p->simulations; known; known = known->next) {
        for (remembered *r = known->replays; r; r = r->next) {
            bool had_no_limit = r->result.least_refused == TOO_LARGE;
            bool tells = r->settings.batch > batch || (r->settings.batch == batch && had_no_limit);
            if (!r->result.ran || !tells ||
                r->settings.expandable != (p->job.allocator == ALLOCATOR_EXPANDABLE))
                continue;
            int64_t workspaces =
                2 * max64(0, architecture_of(h)->workspace_bytes - r->settings.workspace_bytes);
            if (ample_bytes(s, batch, known, r) <=
                (double)(capacity - workspaces - SEGMENTS_ROUNDED))
                return true;
        }
    }
    return false;
}

trainfit_status fits_by_comparison(planner *p, const hardware *h, int64_t batch, bool *fits)
{
    simulation *s = NULL;
    TRY(planner_simulate(p, h, batch, &s));
    const int64_t capacities[] = {comfortable_bytes(p, h), h->usable_bytes};
    /* A recorded step may load or allocate in ways that no simulated one does. */
    bool compares = !p->subject->recorded;
    replay_result result = {.ran = simulation_totals(s, batch).peak_bytes <= capacities[0]};
    for (size_t i = 0; i < COUNT(capacities) && result.ran; i++)
        if (!compares || !surely_runs(p, s, h, batch, capacities[i]))
            TRY(planner_replay(p, h, batch, capacities[i], &result));
    *fits = result.ran;
    return TRAINFIT_OK;
}
