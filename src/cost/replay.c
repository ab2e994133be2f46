#include "cost/replay.h"

#include <stdlib.h>

#include "cost/allocator.h"
#include "cost/scratch.h"

enum { MOST_SCRATCH = 4 };

typedef struct {
    const trace *trace;
    replay_settings settings;
    request *requests; /* for each of the timeline's sizes */
    int32_t *blocks;   /* of each tensor */
    replay_result result;
    bool second_step;
    int workspaces;
    int32_t fault; /* 0, DEVICE_FULL or HOST_FULL */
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

static int32_t take(player *p, event e, request r)
{
    int32_t id = r.size ? allocator_take(&p->allocator, r) : NO_BLOCK;
    if (id < 0) {
        p->fault = id;
        return NO_BLOCK;
    }
    note_peak(p, e);
    return id;
}

static void give_back(player *p, int32_t id)
{
    if (id != NO_BLOCK)
        allocator_give_back(&p->allocator, id);
}

__attribute__((noinline)) static void play_kernels_own(player *p, event e)
{
    if (e.kind == EVENT_WORKSPACE && !p->second_step) {
        p->workspaces++;
        take(p, e, request_for(p->settings.workspace_bytes, STREAM_COMPUTE));
    }
    const trace_op *op = &p->trace->ops[e.subject];
    int32_t held[MOST_SCRATCH];
    int count = 0;
    for (; count < MOST_SCRATCH && count < scratch_count(op) && !p->fault; count++)
        held[count] =
            take(p, e, request_for(scratch_bytes(op, count, p->settings.batch), STREAM_COMPUTE));
    while (count > 0)
        give_back(p, held[--count]);
}

/* Flattened: most of a plan's time is spent in this loop. */
__attribute__((flatten)) static void play_cached(player *p, const event *first, const event *end)
{
    for (const event *e = first; e < end; e++) {
        if (e->kind == EVENT_FREE) {
            give_back(p, p->blocks[e->subject]);
            continue;
        }
        if (e->kind > EVENT_FREE)
            play_kernels_own(p, *e);
        else if (e->kind == EVENT_ALLOCATE || !p->second_step)
            p->blocks[e->subject] = take(p, *e, p->requests[e->size]);
        if (p->fault)
            return;
    }
}

/* On a CPU PyTorch caches nothing, so only the sum matters. */
static void play_uncached(player *p, const event *first, const event *end)
{
    allocator *a = &p->allocator;
    for (const event *e = first; e < end; e++) {
        if (e->kind == EVENT_FREE)
            a->allocated -= p->requests[e->size].size;
        else if (e->kind == EVENT_ALLOCATE || (e->kind == EVENT_ALLOCATE_ONCE && !p->second_step))
            a->allocated = size_add(a->allocated, p->requests[e->size].size);
        if (a->allocated > a->capacity) {
            a->least_refused = a->allocated;
            p->fault = DEVICE_FULL;
            return;
        }
        note_peak(p, *e);
        a->peak_reserved = p->result.peak_allocated;
    }
}

static void play_two_steps(player *p, const timeline *line)
{
    void (*play)(player *, const event *, const event *) =
        line->on_cpu ? play_uncached : play_cached;
    for (int32_t i = 0; i < line->size_count; i++)
        p->requests[i] =
            request_for(tensor_bytes(&line->sizes[i], p->settings.batch), line->sizes[i].stream);
    play(p, line->events, line->events + line->count);
    p->second_step = true;
    if (!p->fault)
        play(p, line->events + line->step_begin, line->events + line->count);
}

trainfit_status replay(const timeline *line, replay_settings settings, replay_result *out,
                       trainfit_error *err)
{
    player p = {.trace = line->trace, .settings = settings};
    p.requests = malloc(((size_t)line->size_count + 1) * sizeof *p.requests);
    p.blocks = calloc((size_t)line->trace->tensor_count + 1, sizeof *p.blocks);
    allocator_init(&p.allocator, settings.capacity, settings.expandable);
    if (p.requests && p.blocks)
        play_two_steps(&p, line);
    else
        p.fault = HOST_FULL;

    *out = p.result;
    out->ran = !p.fault;
    out->least_refused = p.allocator.least_refused;
    out->peak_reserved = p.allocator.peak_reserved;
    allocator_destroy(&p.allocator);
    free(p.requests);
    free(p.blocks);
    return p.fault == HOST_FULL ? out_of_memory(err) : TRAINFIT_OK;
}

bool live_at_peak(const timeline *line, const replay_result *result, int32_t tensor)
{
    const trace_tensor *t = &line->trace->tensors[tensor];
    int32_t op = event_op(line, result->peak);
    bool born = result->peak.kind < EVENT_FREE ? tensor <= result->peak.subject : t->born <= op;
    bool resident = t->dies == NEVER && result->peak_in_second_step;
    return t->place == ON_DEVICE && (resident || (born && t->dies >= op));
}
