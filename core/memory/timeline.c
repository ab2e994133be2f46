#include "memory/timeline.h"

#include <math.h>
#include <stdlib.h>

#include "base/arena.h"
#include "memory/allocator.h"
#include "memory/scratch.h"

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

typedef struct {
    int32_t born;
    bool has_workspace[2]; /* backward has a thread of its own */
} progress;

/* END if memory ran out. */
static int32_t size_of(builder *b, const trace_tensor *t)
{
    timeline *line = b->line;
    uint64_t key = (uint64_t)t->bytes.fixed * 3 + (uint64_t)t->bytes.per_sample + t->stream +
                   (t->role == ROLE_SCRATCH ? 4 : 0);
    int32_t *slot = &b->recent[key * 0x9e3779b97f4a7c15U >> (64 - RECENT_BITS)];
    if (line->size_count && same_size(line->sizes[*slot].example, t) &&
        (line->sizes[*slot].example->role == ROLE_SCRATCH) == (t->role == ROLE_SCRATCH))
        return *slot;
    if (line->size_count == line->size_capacity) {
        tensor_size *grown = grow_array(line->sizes, &line->size_capacity, sizeof *grown);
        if (!grown)
            return END;
        line->sizes = grown;
    }
    line->sizes[line->size_count] = (tensor_size){.example = t};
    return *slot = line->size_count++;
}

/* What is there when a settled step begins. */
static bool is_resident(const trace *t, const trace_tensor *tensor)
{
    return tensor->dies == NEVER || (tensor->born < t->step_begin && tensor->dies >= t->step_begin);
}

static bool find_sizes(builder *b, int32_t first, int32_t end)
{
    for (int32_t i = first; i < end; i++)
        if ((b->of[i].size = size_of(b, &b->line->trace->tensors[i])) == END)
            return false;
    return true;
}

static bool find_all_sizes(builder *b)
{
    const trace *t = b->line->trace;
    int32_t next = 0;
    for (const repetition *r = t->repetitions; r < t->repetitions + t->repetition_count; r++) {
        if (!find_sizes(b, next, r->tensor + r->tensors))
            return false;
        next = r->tensor + r->tensors * (1 + r->copies);
        for (int32_t i = r->tensor + r->tensors; i < next; i++)
            b->of[i].size = b->of[i - r->tensors].size;
    }
    return find_sizes(b, next, t->tensor_count);
}

static void chain_deaths(builder *b)
{
    const trace *t = b->line->trace;
    for (int32_t op = 0; op < t->op_count; op++)
        b->first_death[op] = END;
    for (int32_t i = t->tensor_count - 1; i >= 0; i--) {
        const trace_tensor *one = &t->tensors[i];
        if (one->place != ON_DEVICE) {
            b->line->has_paged |= one->place == PAGED;
            continue;
        }
        if (is_resident(t, one))
            b->line->sizes[b->of[i].size].resident++;
        if (one->dies != NEVER) {
            b->of[i].next_death = b->first_death[one->dies];
            b->first_death[one->dies] = i;
        }
    }
}

static void add_events(const builder *b, int32_t first_op, int32_t end_op, progress *at)
{
    timeline *line = b->line;
    const trace *t = line->trace;
    const trace_tensor *tensors = t->tensors;
    event *out = line->events + line->count;
    int32_t born = at->born;
    for (int32_t op = first_op; op < end_op; op++) {
        for (int32_t count = t->tensor_count; born < count && tensors[born].born == op; born++)
            if (tensors[born].place == ON_DEVICE)
                *out++ = (event){born,
                                 tensors[born].dies == NEVER ? EVENT_ALLOCATE_ONCE : EVENT_ALLOCATE,
                                 b->of[born].size};
        const trace_op *kernel = &t->ops[op];
        if (kernel->kind == OP_MATMUL && !at->has_workspace[kernel->phase == PHASE_BACKWARD]) {
            *out++ = (event){op, EVENT_WORKSPACE, 0};
            at->has_workspace[kernel->phase == PHASE_BACKWARD] = true;
        } else if (kernel->kind > OP_MATMUL && !line->on_cpu && scratch_count(kernel)) {
            *out++ = (event){op, EVENT_SCRATCH, 0};
        }
        for (int32_t dead = b->first_death[op]; dead != END; dead = b->of[dead].next_death)
            *out++ = (event){dead, EVENT_FREE, b->of[dead].size};
    }
    at->born = born;
    line->count = (int32_t)(out - line->events);
}

static void add_all_events(const builder *b)
{
    timeline *line = b->line;
    const trace *t = line->trace;
    /* A fused loss has some of its backward kernels in the middle of the forward pass. */
    int32_t forward_end = t->micro_begin;
    for (int32_t op = t->micro_begin; op < t->micro_end; op++)
        forward_end = t->ops[op].phase == PHASE_FORWARD ? op + 1 : forward_end;
    progress at = {0};
    add_events(b, 0, t->step_begin, &at);
    line->step_begin = line->count;
    add_events(b, t->step_begin, t->micro_begin, &at);
    line->forward_begin = line->count;
    add_events(b, t->micro_begin, forward_end, &at);
    line->forward_end = line->count;
    add_events(b, forward_end, t->op_count, &at);
}

trainfit_status timeline_build(const trace *t, bool on_cpu, timeline *out, trainfit_error *err)
{
    size_t ops = (size_t)t->op_count;
    size_t tensors = (size_t)t->tensor_count;
    *out = (timeline){
        .trace = t, .on_cpu = on_cpu, .events = malloc((2 * tensors + ops) * sizeof(event))};
    out->sizes = grow_array(NULL, &out->size_capacity, sizeof *out->sizes); /* also with none */
    builder b = {.line = out,
                 .first_death = calloc(ops + 1, sizeof *b.first_death),
                 .of = calloc(tensors + 1, sizeof *b.of)};
    bool built = out->events && out->sizes && b.first_death && b.of && find_all_sizes(&b);
    if (built) {
        chain_deaths(&b);
        add_all_events(&b);
    }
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

typedef struct {
    int64_t live, peak;
    const event *at_peak;
} running_sum;

static void sum_events(const timeline *line, int32_t first, int32_t end, running_sum *sum)
{
    static const int64_t signs[] = {[EVENT_ALLOCATE] = 1, [EVENT_FREE] = -1, [EVENT_WORKSPACE] = 0};
    running_sum s = *sum;
    for (const event *e = line->events + first; e < line->events + end && s.peak != TOO_LARGE;
         e++) {
        s.live = size_add(s.live, signs[e->kind] * line->sizes[e->size].counted);
        if (s.live > s.peak)
            s = (running_sum){s.live, s.live, e};
    }
    *sum = s;
}

tensor_totals sum_tensors(timeline *line, int64_t batch)
{
    const trace *t = line->trace;
    tensor_totals sums = {0};
    for (int32_t i = 0; line->has_paged && i < t->tensor_count; i++)
        if (t->tensors[i].place == PAGED)
            sums.paged_bytes = size_add(sums.paged_bytes, tensor_bytes(&t->tensors[i], batch));
    running_sum sum = {0};
    for (tensor_size *size = line->sizes; size < line->sizes + line->size_count; size++) {
        int64_t bytes = align_up(tensor_bytes(size->example, batch), BLOCK_BYTES);
        sum.peak = sum.live = size_add(sum.live, size_mul(bytes, size->resident));
        size->counted = size->example->role == ROLE_SCRATCH ? 0 : bytes;
    }
    if (!line->size_count)
        return sums;
    sum_events(line, line->step_begin, line->forward_begin, &sum);
    int64_t before = sum.live;
    sum_events(line, line->forward_begin, line->forward_end, &sum);
    sums.saved_bytes = sum.live - before;
    sum_events(line, line->forward_end, line->count, &sum);
    sums.peak_bytes = sum.peak;
    sums.peak_phase = sum.at_peak ? t->ops[event_op(line, *sum.at_peak)].phase : PHASE_LOAD;
    return sums;
}

static int64_t play_roles(const timeline *line, bool settled, int64_t batch, unsigned roles,
                          int64_t *live)
{
    const trace *t = line->trace;
    int64_t peak = *live;
    for (int32_t i = settled ? line->step_begin : 0; i < line->count && *live != TOO_LARGE; i++) {
        event e = line->events[i];
        const trace_tensor *one = e.kind <= EVENT_FREE ? &t->tensors[e.subject] : NULL;
        if (!one || !(roles >> one->role & 1) || (settled && is_resident(t, one)))
            continue;
        int64_t bytes = tensor_bytes(one, batch);
        *live = size_add(*live, e.kind == EVENT_FREE ? -bytes : bytes);
        peak = max64(peak, *live);
    }
    return peak;
}

int64_t peak_of_roles(const timeline *line, int64_t batch, unsigned roles)
{
    int64_t live = 0;
    int64_t first_step = play_roles(line, false, batch, roles, &live);
    return max64(first_step, play_roles(line, true, batch, roles, &live));
}

int64_t batch_ceiling(const timeline *line, int64_t capacity)
{
    double room = (double)capacity;
    double per_sample = 0;
    for (const tensor_size *size = line->sizes; size < line->sizes + line->size_count; size++) {
        room -= (double)size->example->bytes.fixed * (double)size->resident;
        per_sample += (double)size->example->bytes.per_sample * (double)size->resident;
    }
    double ceiling = (double)UNLIMITED;
    for (const event *e = line->events + line->step_begin; e < line->events + line->count; e++) {
        if (e->kind != EVENT_ALLOCATE && e->kind != EVENT_FREE)
            continue;
        const trace_tensor *one = line->sizes[e->size].example;
        if (one->rule == SIZE_CAPPED)
            continue;
        double sign = e->kind == EVENT_FREE ? -1 : 1;
        room -= sign * (double)one->bytes.fixed;
        per_sample += sign * (double)one->bytes.per_sample;
        if (room < 0)
            return 0;
        if (ceiling * per_sample > room)
            ceiling = floor(room / per_sample);
    }
    return (int64_t)ceiling;
}
