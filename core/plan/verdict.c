#include "plan/verdict.h"

#include "plan/bounds.h"

static trainfit_status open_bounds(planner *p, const hardware *h, int64_t batch, bounded_job *out)
{
    *out = (bounded_job){.planner = p, .hardware = h, .batch = batch};
    return planner_simulate(p, h, batch, &out->simulation);
}

static trainfit_status runs_within(planner *p, const hardware *h, int64_t batch, int64_t capacity,
                                   bool *runs)
{
    replay_result result = {0};
    if (capacity >= 0)
        TRY(planner_replay(p, h, batch, capacity, &result));
    *runs = result.ran;
    return TRAINFIT_OK;
}

int64_t comfortable_bytes(const planner *p, const hardware *h)
{
    return h->usable_bytes - (int64_t)((double)h->usable_bytes * p->job.headroom);
}

/* Fragmentation is not monotonic, so running in less memory does not prove running in more. */
trainfit_status surely_runs(planner *p, const hardware *h, int64_t batch, bool *runs)
{
    bounded_job b;
    TRY(open_bounds(p, h, batch, &b));
    int64_t added = most_added(&b, all_left_out(&p->job));
    TRY(runs_within(p, h, batch, h->usable_bytes - added, runs));
    return *runs && added ? runs_within(p, h, batch, h->usable_bytes, runs) : TRAINFIT_OK;
}

trainfit_status surely_fits(planner *p, const hardware *h, int64_t batch, bool *fits)
{
    bounded_job b;
    TRY(open_bounds(p, h, batch, &b));
    int64_t room = comfortable_bytes(p, h) - most_added(&b, all_left_out(&p->job));
    TRY(runs_within(p, h, batch, room - most_cached(&b, max64(room, 0)), fits));
    return *fits ? surely_runs(p, h, batch, fits) : TRAINFIT_OK;
}

/* A saving changes the order of requests, so then only the tensors that remain can decide. */
static trainfit_status surely_fails(planner *p, const hardware *h, int64_t batch, bool *fails)
{
    bounded_job b;
    bool runs = false;
    TRY(open_bounds(p, h, batch, &b));
    TRY(runs_within(p, h, batch, h->usable_bytes, &runs));
    if (!runs && h->windows_bytes && least_needed(&b, 0) <= h->usable_bytes)
        TRY(runs_within(p, h, batch, h->usable_bytes + h->windows_bytes, &runs));
    unsigned saves = p->job.left_out.saves;
    *fails = !runs && (!saves || least_needed(&b, saves) > h->usable_bytes);
    return TRAINFIT_OK;
}

trainfit_status judge(planner *p, const hardware *h, int64_t batch, verdict *out)
{
    bool runs = false;
    bool sure = false;
    *out = h->bounded || *h->name ? VERDICT_UNKNOWN : VERDICT_NONE;
    if (!h->bounded)
        return TRAINFIT_OK;
    TRY(surely_runs(p, h, batch, &runs));
    TRY((runs ? surely_fits : surely_fails)(p, h, batch, &sure));
    if (runs)
        *out = sure ? VERDICT_FITS : VERDICT_TIGHT;
    else if (sure)
        *out = VERDICT_NO;
    return TRAINFIT_OK;
}
