#include "cost/replay.h"

#include <stdlib.h>

#include "cost/allocator.h"
#include "cost/scratch.h"

enum { MOST_SCRATCH = 4 };

typedef struct {
    const trace *trace;
    replay_settings settings;
    allocator allocator;
    int32_t *blocks; /* of each tensor */
    replay_result result;
    bool on_cpu, second_step;
    int workspaces;
    int32_t fault; /* 0, DEVICE_FULL or HOST_FULL */
} player;

/* On a CPU PyTorch caches nothing, so only the sum matters, and every block is block 0. */
static int32_t take_uncached(allocator *a, int64_t bytes)
{
    a->allocated = size_add(a->allocated, align_up(bytes, BLOCK_BYTES));
    a->peak_reserved = max64(a->peak_reserved, a->allocated);
    a->pressed = a->allocated > a->capacity;
    return a->pressed ? DEVICE_FULL : 0;
}

static int32_t take(player *p, event e, int64_t bytes)
{
    if (bytes == 0)
        return NO_BLOCK;
    int32_t id =
        p->on_cpu ? take_uncached(&p->allocator, bytes) : allocator_take(&p->allocator, bytes);
    if (id < 0) {
        p->fault = id;
        return NO_BLOCK;
    }
    if (p->allocator.allocated > p->result.peak_allocated) {
        p->result.peak_allocated = p->allocator.allocated;
        p->result.peak = e;
        p->result.peak_in_second_step = p->second_step;
        p->result.workspaces_at_peak = p->workspaces;
    }
    return id;
}

static void give_back(player *p, int32_t id)
{
    if (id != NO_BLOCK)
        allocator_give_back(&p->allocator, id);
}

static void play_scratch(player *p, event e)
{
    const trace_op *op = &p->trace->ops[e.subject];
    int32_t held[MOST_SCRATCH];
    int count = 0;
    for (; count < MOST_SCRATCH && count < scratch_count(op) && !p->fault; count++)
        held[count] = take(p, e, scratch_bytes(op, count, p->settings.batch));
    while (count > 0)
        give_back(p, held[--count]);
}

/* Flattened: most of a plan's time is spent in this loop. */
__attribute__((flatten)) static void play(player *p, const event *first, const event *end)
{
    for (const event *e = first; e < end && !p->fault; e++) {
        if (e->kind == EVENT_FREE && p->on_cpu) {
            int64_t bytes = tensor_bytes(&p->trace->tensors[e->subject], p->settings.batch);
            p->allocator.allocated -= align_up(bytes, BLOCK_BYTES);
        } else if (e->kind == EVENT_FREE) {
            give_back(p, p->blocks[e->subject]);
            p->blocks[e->subject] = NO_BLOCK;
        } else if (e->kind == EVENT_ALLOCATE ||
                   (e->kind == EVENT_ALLOCATE_ONCE && !p->second_step)) {
            int64_t bytes = tensor_bytes(&p->trace->tensors[e->subject], p->settings.batch);
            p->blocks[e->subject] = take(p, *e, bytes);
        } else if (e->kind == EVENT_SCRATCH) {
            play_scratch(p, *e);
        } else if (e->kind == EVENT_WORKSPACE && !p->second_step) {
            p->workspaces++;
            take(p, *e, p->settings.workspace_bytes);
        }
    }
}

trainfit_status replay(const timeline *line, replay_settings settings, replay_result *out,
                       trainfit_error *err)
{
    player p = {.trace = line->trace, .settings = settings, .on_cpu = line->on_cpu};
    p.blocks = calloc((size_t)line->trace->tensor_count, sizeof *p.blocks);
    if (!p.blocks)
        return out_of_memory(err);
    allocator_init(&p.allocator, settings.capacity, settings.expandable);
    play(&p, line->events, line->events + line->count);
    p.second_step = true;
    play(&p, line->events + line->step_begin, line->events + line->count);

    *out = p.result;
    out->ran = !p.fault;
    out->pressed = p.allocator.pressed;
    out->peak_reserved = p.allocator.peak_reserved;
    allocator_destroy(&p.allocator);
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
