#include "memory/replay.h"

#include <stdlib.h>

#include "memory/allocator.h"
#include "memory/scratch.h"

enum { MOST_SCRATCH = 4 };

typedef struct {
    const timeline *line;
    replay_settings settings;
    request *requests; /* for each of the timeline's sizes */
    block **blocks;    /* in each slot */
    replay_result result;
    moment now; /* but for its event */
    int workspaces;
    allocator allocator;
} player;

static void note_peak(player *p, const event *e)
{
    int64_t *of_phase = &p->result.phase_peaks[e->phase];
    if (p->allocator.allocated <= *of_phase)
        return;
    *of_phase = p->allocator.allocated;
    if (p->allocator.allocated > p->result.peak_allocated) {
        p->result.peak_allocated = p->allocator.allocated;
        p->result.peak = p->now;
        p->result.peak.event = (int32_t)(e - p->line->events);
        p->result.workspaces_at_peak = p->workspaces;
    }
}

/* False if there is no room. */
static bool take(player *p, const event *e, const request *r, block **out)
{
    *out = r->pool ? allocator_take(&p->allocator, r) : NULL;
    note_peak(p, e);
    return *out || !r->size;
}

static void give_back(player *p, block *b)
{
    if (b)
        allocator_give_back(&p->allocator, b);
}

__attribute__((noinline)) static bool play_kernels_own(player *p, const event *e)
{
    const program_op *op = &p->line->program->ops[e->op];
    block *held[MOST_SCRATCH];
    if (e->kind == EVENT_PASS) {
        allocator_pass(&p->allocator, op);
        return true;
    }
    if (e->kind == EVENT_WORKSPACE) {
        p->workspaces += !p->now.settled;
        request r = request_for(&p->allocator, p->settings.workspace_bytes, STREAM_COMPUTE);
        return p->now.settled || take(p, e, &r, held);
    }
    int count = 0;
    for (; count < MOST_SCRATCH && count < scratch_count(op); count++) {
        int64_t bytes = scratch_bytes(op, count, p->settings.batch);
        request r = request_for(&p->allocator, bytes, STREAM_COMPUTE);
        if (!take(p, e, &r, &held[count]))
            return false;
    }
    while (count > 0)
        give_back(p, held[--count]);
    return true;
}

static inline bool play_events(player *p, const event *first, const event *end, int32_t layer,
                               bool defers_frees)
{
    block **blocks = p->blocks;
    const request *requests = p->requests;
    event_kind last_played = p->now.settled ? EVENT_ALLOCATE : EVENT_ALLOCATE_ONCE;
    for (const event *e = first; e < end; e++) {
        if (e->kind == EVENT_FREE) {
            block *b = blocks[e->slot + e->per_layer * layer];
            if (defers_frees && b && p->line->sizes[e->size].example->recorded)
                allocator_give_back_later(&p->allocator, b);
            else
                give_back(p, b);
        } else if (e->kind <= last_played) {
            if (!take(p, e, &requests[e->size], &blocks[e->slot + e->per_layer * layer]))
                return false;
        } else if (e->kind > EVENT_FREE && !play_kernels_own(p, e)) {
            return false;
        }
    }
    return true;
}

/* Flattened: most of a plan's time is spent in this loop. */
__attribute__((flatten)) static bool play_cached(player *p, const event *first, const event *end,
                                                 int32_t layer)
{
    return play_events(p, first, end, layer, false);
}

__attribute__((flatten)) static bool play_deferring(player *p, const event *first, const event *end,
                                                    int32_t layer)
{
    return play_events(p, first, end, layer, true);
}

/* On a CPU PyTorch caches nothing, so only the sum matters. */
static bool play_uncached(player *p, const event *first, const event *end, int32_t layer)
{
    (void)layer;
    allocator *a = &p->allocator;
    for (const event *e = first; e < end; e++) {
        if (e->kind == EVENT_FREE)
            a->allocated -= p->requests[e->size].size;
        else if (e->kind == EVENT_ALLOCATE || (e->kind == EVENT_ALLOCATE_ONCE && !p->now.settled))
            a->allocated = size_add(a->allocated, p->requests[e->size].size);
        if (a->allocated > a->capacity) {
            a->least_refused = a->allocated;
            return false;
        }
        note_peak(p, e);
        a->peak_reserved = p->result.peak_allocated;
    }
    return true;
}

static bool play_from(player *p, int32_t first_passage)
{
    const timeline *line = p->line;
    moment *now = &p->now;
    bool (*play)(player *, const event *, const event *, int32_t) =
        line->memory == GPU_MEMORY ? play_cached : play_uncached;
    play = line->defers_frees ? play_deferring : play;
    for (now->passage = first_passage; now->passage < line->passage_count; now->passage++) {
        const passage *one = &line->passages[now->passage];
        for (now->run = 0; now->run < one->runs; now->run++)
            if (!play(p, line->events + one->first, line->events + one->end,
                      layer_in_run(one, now->run)))
                return false;
    }
    return true;
}

static bool play_two_steps(player *p)
{
    const timeline *line = p->line;
    for (int32_t i = 0; i < line->size_count; i++)
        p->requests[i] =
            request_for(&p->allocator, tensor_bytes(line->sizes[i].example, p->settings.batch),
                        line->sizes[i].example->stream);
    if (!play_from(p, 0))
        return false;
    p->now.settled = true;
    p->allocator.stalls = 0;
    return play_from(p, line->step_begin);
}

trainfit_status replay(const timeline *line, replay_settings settings, replay_result *out,
                       trainfit_error *err)
{
    player p = {.line = line, .settings = settings};
    p.requests = malloc(((size_t)line->size_count + 1) * sizeof *p.requests);
    p.blocks = calloc((size_t)line->slot_count + 1, sizeof(block *));
    allocator_init(&p.allocator, settings.capacity, settings.expandable);
    bool ready = p.requests && p.blocks;
    bool ran = ready && play_two_steps(&p);

    *out = p.result;
    out->ran = ran;
    out->stalls = p.allocator.stalls > 0;
    out->least_refused = p.allocator.least_refused;
    out->peak_reserved = p.allocator.peak_reserved;
    allocator_destroy(&p.allocator);
    free(p.requests);
    free(p.blocks);
    return ready && !p.allocator.host_full ? TRAINFIT_OK : out_of_memory(err);
}
