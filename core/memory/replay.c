#include "memory/replay.h"

#include <stdlib.h>

#include "memory/allocator.h"
#include "memory/scratch.h"

enum { MOST_SCRATCH = 4 };

typedef struct {
    const trace *trace;
    replay_settings settings;
    request *requests; /* for each of the timeline's sizes */
    block **blocks;    /* of each tensor */
    replay_result result;
    bool second_step;
    int workspaces;
    allocator allocator;
} player;

static void note_peak(player *p, event e)
{
    if (p->allocator.allocated > p->result.peak_allocated) {
        p->result.peak_allocated = p->allocator.allocated;
        p->result.peak = e;
        p->result.peak_in_second_step = p->second_step;
        p->result.workspaces_at_peak = p->workspaces;
    }
}

/* False if there is no room. */
static bool take(player *p, event e, const request *r, block **out)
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

__attribute__((noinline)) static bool play_kernels_own(player *p, event e)
{
    const trace_op *op = &p->trace->ops[e.subject];
    block *held[MOST_SCRATCH];
    if (e.kind == EVENT_WORKSPACE) {
        p->workspaces += !p->second_step;
        request r = request_for(&p->allocator, p->settings.workspace_bytes, STREAM_COMPUTE);
        return p->second_step || take(p, e, &r, held);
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

/* Flattened: most of a plan's time is spent in this loop. */
__attribute__((flatten)) static bool play_cached(player *p, const event *first, const event *end)
{
    block **blocks = p->blocks;
    const request *requests = p->requests;
    event_kind last_played = p->second_step ? EVENT_ALLOCATE : EVENT_ALLOCATE_ONCE;
    for (const event *e = first; e < end; e++) {
        if (e->kind == EVENT_FREE) {
            give_back(p, blocks[e->subject]);
        } else if (e->kind <= last_played) {
            if (!take(p, *e, &requests[e->size], &blocks[e->subject]))
                return false;
        } else if (e->kind > EVENT_FREE && !play_kernels_own(p, *e)) {
            return false;
        }
    }
    return true;
}

/* On a CPU PyTorch caches nothing, so only the sum matters. */
static bool play_uncached(player *p, const event *first, const event *end)
{
    allocator *a = &p->allocator;
    for (const event *e = first; e < end; e++) {
        if (e->kind == EVENT_FREE)
            a->allocated -= p->requests[e->size].size;
        else if (e->kind == EVENT_ALLOCATE || (e->kind == EVENT_ALLOCATE_ONCE && !p->second_step))
            a->allocated = size_add(a->allocated, p->requests[e->size].size);
        if (a->allocated > a->capacity) {
            a->least_refused = a->allocated;
            return false;
        }
        note_peak(p, *e);
        a->peak_reserved = p->result.peak_allocated;
    }
    return true;
}

static bool play_two_steps(player *p, const timeline *line)
{
    bool (*play)(player *, const event *, const event *) =
        line->on_cpu ? play_uncached : play_cached;
    for (int32_t i = 0; i < line->size_count; i++)
        p->requests[i] =
            request_for(&p->allocator, tensor_bytes(line->sizes[i].example, p->settings.batch),
                        line->sizes[i].example->stream);
    if (!play(p, line->events, line->events + line->count))
        return false;
    p->second_step = true;
    return play(p, line->events + line->step_begin, line->events + line->count);
}

trainfit_status replay(const timeline *line, replay_settings settings, replay_result *out,
                       trainfit_error *err)
{
    player p = {.trace = line->trace, .settings = settings};
    p.requests = malloc(((size_t)line->size_count + 1) * sizeof *p.requests);
    p.blocks = calloc((size_t)line->trace->tensor_count + 1, sizeof(block *));
    allocator_init(&p.allocator, settings.capacity, settings.expandable);
    bool ready = p.requests && p.blocks;
    bool ran = ready && play_two_steps(&p, line);

    *out = p.result;
    out->ran = ran;
    out->least_refused = p.allocator.least_refused;
    out->peak_reserved = p.allocator.peak_reserved;
    allocator_destroy(&p.allocator);
    free(p.requests);
    free(p.blocks);
    return ready && !p.allocator.host_full ? TRAINFIT_OK : out_of_memory(err);
}

bool live_at_peak(const timeline *line, const replay_result *result, int32_t tensor)
{
    const trace_tensor *t = &line->trace->tensors[tensor];
    int32_t op = event_op(line, result->peak);
    bool born = result->peak.kind < EVENT_FREE ? tensor <= result->peak.subject : t->born <= op;
    bool resident = t->dies == NEVER && result->peak_in_second_step;
    return t->place == ON_DEVICE && (resident || (born && t->dies >= op));
}
