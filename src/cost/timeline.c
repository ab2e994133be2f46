#include "cost/timeline.h"

#include <math.h>
#include <stdlib.h>

#include "base/arena.h"
#include "cost/allocator.h"
#include "cost/scratch.h"

enum { END = -1 };

enum { RECENT_BITS = 10 };

typedef struct {
    timeline *line;
    int32_t *first_death; /* for each operator, a chain of the tensors that die after it */
    struct {
        int32_t next_death, size;
    } * of;                           /* each tensor */
    int32_t recent[1 << RECENT_BITS]; /* sizes by their hash; a collision only costs an extra one */
} builder;

/* END if memory ran out. */
static int32_t size_of(builder *b, const trace_tensor *t)
{
    timeline *line = b->line;
    uint64_t key = (uint64_t)t->bytes.fixed * 3 + (uint64_t)t->bytes.per_sample + t->stream;
    int32_t *slot = &b->recent[key * 0x9e3779b97f4a7c15U >> (64 - RECENT_BITS)];
    if (line->size_count && same_size(&line->sizes[*slot], t))
        return *slot;
    if (line->size_count == line->size_capacity) {
        trace_tensor *grown = grow_array(line->sizes, &line->size_capacity, sizeof *grown);
        if (!grown)
            return END;
        line->sizes = grown;
    }
    line->sizes[line->size_count] = *t;
    return *slot = line->size_count++;
}

static bool sort_tensors(builder *b)
{
    const trace *t = b->line->trace;
    for (int32_t op = 0; op < t->op_count; op++)
        b->first_death[op] = END;
    for (int32_t i = t->tensor_count - 1; i >= 0; i--) {
        const trace_tensor *one = &t->tensors[i];
        if (one->place != ON_DEVICE)
            continue;
        b->of[i].size = size_of(b, one);
        if (b->of[i].size == END)
            return false;
        if (one->dies != NEVER) {
            b->of[i].next_death = b->first_death[one->dies];
            b->first_death[one->dies] = i;
        }
    }
    return true;
}

static void add_events(const builder *b)
{
    timeline *line = b->line;
    const trace *t = line->trace;
    bool has_workspace[2] = {false, false}; /* backward has a thread of its own */
    event *out = line->events;
    for (int32_t op = 0, born = 0; op < t->op_count; op++) {
        if (op == t->step_begin)
            line->step_begin = (int32_t)(out - line->events);
        for (; born < t->tensor_count && t->tensors[born].born == op; born++) {
            const trace_tensor *made = &t->tensors[born];
            if (made->place == ON_DEVICE)
                *out++ = (event){born, made->dies == NEVER ? EVENT_ALLOCATE_ONCE : EVENT_ALLOCATE,
                                 b->of[born].size};
        }
        bool *threads = &has_workspace[t->ops[op].phase == PHASE_BACKWARD];
        if (t->ops[op].kind == OP_MATMUL && !*threads) {
            *out++ = (event){op, EVENT_WORKSPACE, 0};
            *threads = true;
        } else if (!line->on_cpu && scratch_count(&t->ops[op])) {
            *out++ = (event){op, EVENT_SCRATCH, 0};
        }
        for (int32_t dead = b->first_death[op]; dead != END; dead = b->of[dead].next_death)
            *out++ = (event){dead, EVENT_FREE, b->of[dead].size};
    }
    line->count = (int32_t)(out - line->events);
}

trainfit_status timeline_build(const trace *t, bool on_cpu, timeline *out, trainfit_error *err)
{
    size_t ops = (size_t)t->op_count;
    size_t tensors = (size_t)t->tensor_count;
    *out = (timeline){
        .trace = t, .on_cpu = on_cpu, .events = malloc((2 * tensors + ops) * sizeof(event))};
    builder b = {.line = out,
                 .first_death = malloc(ops * sizeof *b.first_death),
                 .of = malloc((tensors + 1) * sizeof *b.of)};
    bool built = out->events && b.first_death && b.of && sort_tensors(&b);
    if (built)
        add_events(&b);
    free(b.first_death);
    free(b.of);
    return built ? TRAINFIT_OK : out_of_memory(err);
}

void timeline_free(timeline *line)
{
    free(line->events);
    free(line->sizes);
    *line = (timeline){0};
}

int32_t event_op(const timeline *line, event e)
{
    if (e.kind > EVENT_FREE)
        return e.subject;
    const trace_tensor *subject = &line->trace->tensors[e.subject];
    return e.kind == EVENT_FREE ? subject->dies : subject->born;
}

/* What is there when a settled step begins. */
static bool is_resident(const trace *t, const trace_tensor *tensor)
{
    return tensor->dies == NEVER || (tensor->born < t->step_begin && tensor->dies >= t->step_begin);
}

tensor_totals sum_tensors(const timeline *line, int64_t batch)
{
    const trace *t = line->trace;
    tensor_totals sums = {0};
    int64_t live = 0;
    for (const trace_tensor *tensor = t->tensors; tensor < t->tensors + t->tensor_count; tensor++) {
        if (tensor->place == PAGED)
            sums.paged_bytes = size_add(sums.paged_bytes, tensor_bytes(tensor, batch));
        else if (tensor->place == ON_DEVICE && is_resident(t, tensor))
            live = size_add(live, align_up(tensor_bytes(tensor, batch), BLOCK_BYTES));
    }
    sums.peak_bytes = live;
    for (int32_t i = line->step_begin; i < line->count && live != TOO_LARGE; i++) {
        event e = line->events[i];
        if (e.kind != EVENT_ALLOCATE && e.kind != EVENT_FREE)
            continue;
        const trace_tensor *tensor = &t->tensors[e.subject];
        if (tensor->role == ROLE_SCRATCH)
            continue;
        int64_t bytes = align_up(tensor_bytes(tensor, batch), BLOCK_BYTES);
        int64_t change = e.kind == EVENT_FREE ? -bytes : bytes;
        int32_t op = event_op(line, e);
        live = size_add(live, change);
        if (op >= t->micro_begin && t->ops[op].phase == PHASE_FORWARD)
            sums.saved_bytes = size_add(sums.saved_bytes, change);
        if (live > sums.peak_bytes) {
            sums.peak_bytes = live;
            sums.peak_phase = t->ops[op].phase;
        }
    }
    return sums;
}

int64_t batch_ceiling(const timeline *line, int64_t capacity)
{
    const trace *t = line->trace;
    double room = (double)capacity;
    double per_sample = 0;
    for (const trace_tensor *tensor = t->tensors; tensor < t->tensors + t->tensor_count; tensor++) {
        if (tensor->place == ON_DEVICE && is_resident(t, tensor)) {
            room -= (double)tensor->bytes.fixed;
            per_sample += (double)tensor->bytes.per_sample;
        }
    }
    double ceiling = (double)UNLIMITED;
    for (int32_t i = line->step_begin; i < line->count; i++) {
        event e = line->events[i];
        if ((e.kind != EVENT_ALLOCATE && e.kind != EVENT_FREE) ||
            t->tensors[e.subject].rule == SIZE_CAPPED)
            continue;
        double sign = e.kind == EVENT_FREE ? -1 : 1;
        room -= sign * (double)t->tensors[e.subject].bytes.fixed;
        per_sample += sign * (double)t->tensors[e.subject].bytes.per_sample;
        if (room < 0)
            return 0;
        if (ceiling * per_sample > room)
            ceiling = floor(room / per_sample);
    }
    return (int64_t)ceiling;
}
