/* Plays the timeline as a replay does, and writes down what is held during each operator. It is
 * apart from the replay so that the loop which plans spend their time in keeps no history. */
#include <stdlib.h>

#include "memory/allocator.h"
#include "memory/scratch.h"
#include "plan/step/view.h"

enum { MOST_BUFFERS = 4 };

typedef struct {
    step_view *view;
    allocator allocator;
    int64_t batch, workspace_bytes;
    block **blocks; /* of each tensor */
    occupancy now;
    int32_t reached; /* the operators before this one have their entry */
    int64_t highest; /* since it was last cleared */
    bool on_cpu, settled, failed;
} follower;

static void take_stock(follower *f, memory_part part, int64_t change)
{
    occupancy *now = &f->now;
    int64_t allocated = f->allocator.allocated;
    if (f->on_cpu) /* where PyTorch caches nothing */
        allocated = now->allocated + (change < 0 ? -1 : 1) * align_up(llabs(change), BLOCK_BYTES);
    now->parts[part] += change;
    now->parts[PART_OTHER] += allocated - now->allocated - change;
    now->allocated = allocated;
    now->reserved = f->on_cpu ? allocated : f->allocator.reserved;
}

static block *hold(follower *f, memory_part part, int64_t bytes, tensor_stream stream)
{
    request r = request_for(&f->allocator, f->on_cpu ? 0 : bytes, stream);
    block *b = r.pool ? allocator_take(&f->allocator, &r) : NULL;
    f->failed |= r.size && !b;
    if (f->failed)
        return NULL;
    take_stock(f, part, bytes);
    occupancy *entry = &f->view->held[f->reached - 1];
    if (f->now.allocated > entry->allocated)
        *entry = f->now;
    f->highest = max64(f->highest, f->now.allocated);
    return b;
}

static void release(follower *f, block *b, memory_part part, int64_t bytes, bool recorded)
{
    if (b)
        (recorded ? allocator_give_back_later : allocator_give_back)(&f->allocator, b);
    take_stock(f, part, -bytes);
}

static void follow_scratch(follower *f, const program_op *op)
{
    block *held[MOST_BUFFERS];
    int count = 0;
    for (; count < MOST_BUFFERS && count < scratch_count(op); count++)
        held[count] = hold(f, PART_OTHER, scratch_bytes(op, count, f->batch), STREAM_COMPUTE);
    while (count-- > 0)
        release(f, held[count], PART_OTHER, scratch_bytes(op, count, f->batch), false);
}

static void follow_event(follower *f, event e)
{
    const program *prog = f->view->program;
    if (e.kind == EVENT_SCRATCH) {
        follow_scratch(f, &prog->ops[e.op]);
    } else if (e.kind == EVENT_PASS) {
        allocator_pass(&f->allocator, &prog->ops[e.op]);
        take_stock(f, PART_OTHER, 0);
    } else if (e.kind == EVENT_WORKSPACE) {
        hold(f, PART_OTHER, f->settled ? 0 : f->workspace_bytes, STREAM_COMPUTE);
    } else if (e.kind != EVENT_ALLOCATE_ONCE || !f->settled) {
        const program_tensor *tensor = &prog->tensors[e.slot];
        block **b = &f->blocks[e.slot];
        int64_t bytes = tensor_bytes(tensor, f->batch);
        if (e.kind != EVENT_FREE) {
            *b = hold(f, part_of(tensor->role), bytes, tensor->stream);
        } else {
            release(f, *b, part_of(tensor->role), f->on_cpu || *b ? bytes : 0, tensor->recorded);
            *b = NULL;
        }
    }
}

static void reach(follower *f, int32_t end)
{
    while (f->reached < end)
        f->view->held[f->reached++] = f->now;
}

static void follow_events(follower *f, int32_t first, int32_t end, int32_t end_op)
{
    const timeline *line = &f->view->simulation->timeline;
    f->highest = 0;
    for (int32_t i = first; i < end && !f->failed; i++) {
        reach(f, line->events[i].op + 1);
        follow_event(f, line->events[i]);
    }
    reach(f, end_op);
}

/* Returns whether the last step that it followed reaches the replay's peak, or the set-up does. */
static bool follow_steps(follower *f, int steps, int64_t capacity)
{
    const step_view *v = f->view;
    const timeline *line = &v->simulation->timeline;
    allocator_init(&f->allocator, capacity, v->planner.job.allocator == ALLOCATOR_EXPANDABLE);
    f->now = (occupancy){0};
    f->reached = 0;
    f->settled = false;
    int32_t step_begin = line->passages[line->step_begin].first;
    follow_events(f, 0, step_begin, v->program->step_begin);
    int64_t while_loading = f->highest;
    for (int step = 0; step < steps; step++) {
        f->reached = v->program->step_begin;
        f->settled = step > 0;
        follow_events(f, step_begin, line->event_count, v->program->op_count);
    }
    allocator_destroy(&f->allocator);
    return max64(while_loading, f->highest) >= v->run.peak_allocated;
}

trainfit_status follow_memory(step_view *v, const hardware *h, int64_t capacity)
{
    follower f = {.view = v,
                  .batch = v->planner.job.batch,
                  .workspace_bytes = architecture_of(h)->workspace_bytes,
                  .blocks = calloc((size_t)v->program->tensor_count + 1, sizeof(block *)),
                  .on_cpu = v->simulation->timeline.memory == CPU_MEMORY};
    v->held = calloc((size_t)v->program->op_count, sizeof *v->held);
    f.failed = !f.blocks || !v->held;
    v->first_step = !f.failed && !follow_steps(&f, 2, capacity);
    if (v->first_step && !f.failed)
        follow_steps(&f, 1, capacity);
    free(f.blocks);
    return f.failed ? out_of_memory(v->planner.err) : TRAINFIT_OK;
}
