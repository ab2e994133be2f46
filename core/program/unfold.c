#include "program/unfold.h"

#include <stdlib.h>
#include <string.h>

static bool in_template(const unfolding *u, int32_t module)
{
    return module >= u->modules.first && module < u->modules.first + u->modules.width;
}

/* Of a stretch's copies, in the order that they run. */
static int32_t position_of(const unfolding *u, const stretch *s, int32_t copy)
{
    return s->descends ? u->modules.copies - copy : copy;
}

static int32_t first_born(const trace *t, int32_t op)
{
    int32_t low = 0;
    for (int32_t high = t->tensor_count; low < high;) {
        int32_t middle = low + (high - low) / 2;
        if (t->tensors[middle].born < op)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool find_stretches(const trace *t, int32_t first_op, unfolding *u)
{
    int64_t ops_added = 0;
    int64_t tensors_added = 0;
    for (int32_t op = first_op;;) {
        while (op < t->op_count && !in_template(u, t->ops[op].module))
            op++;
        stretch *s = &u->stretches[u->count];
        *s = (stretch){.op = op,
                       .tensor = first_born(t, op),
                       .ops_added = (int32_t)ops_added,
                       .tensors_added = (int32_t)tensors_added};
        if (op == t->op_count)
            return u->count > 0;
        s->descends = t->ops[op].phase == PHASE_BACKWARD;
        while (op < t->op_count && in_template(u, t->ops[op].module))
            op++;
        s->ops = op - s->op;
        s->tensors = first_born(t, op) - s->tensor;
        ops_added += (int64_t)s->ops * u->modules.copies;
        tensors_added += (int64_t)s->tensors * u->modules.copies;
        if (++u->count > MOST_STRETCHES || max64(ops_added, tensors_added) > INT32_MAX / 4)
            return false;
    }
}

/* The stretch that has the operator, or is right next to it; or NULL. */
static const stretch *stretch_around(const unfolding *u, int32_t op)
{
    for (const stretch *s = u->stretches; s < u->stretches + u->count; s++)
        if (op >= s->op - s->ops && op < s->op + 2 * s->ops)
            return s;
    return NULL;
}

static int32_t twin_offset(const stretch *s, int32_t length)
{
    return s->descends ? length : -length;
}

/* A tensor dies either with its twin, or at the same place in its own layer or a neighbour. */
static bool dies_alike(const unfolding *u, const trace_tensor *own, const trace_tensor *twin)
{
    const stretch *s = own->dies == NEVER ? NULL : stretch_around(u, own->dies);
    if (own->dies == twin->dies)
        return !s || own->dies < s->op || own->dies >= s->op + s->ops;
    if (!s)
        return false;
    /* The twin's own neighbour need not be like it, but the twin is. */
    bool in_twin = s->descends ? own->dies >= s->op + s->ops : own->dies < s->op;
    return in_twin || twin->dies == own->dies + twin_offset(s, s->ops);
}

static bool matches_its_twin(const trace *t, const unfolding *u, const stretch *s)
{
    int32_t op_offset = twin_offset(s, s->ops);
    int32_t tensor_offset = twin_offset(s, s->tensors);
    if (s->op + op_offset < 0 || s->op + op_offset + s->ops > t->op_count ||
        first_born(t, s->op + op_offset) != s->tensor + tensor_offset ||
        first_born(t, s->op + op_offset + s->ops) != s->tensor + tensor_offset + s->tensors)
        return false;
    for (const trace_op *own = t->ops + s->op; own < t->ops + s->op + s->ops; own++)
        if (!same_work(own, own + op_offset) ||
            own[op_offset].module + u->modules.width != own->module)
            return false;
    for (int32_t i = s->tensor; i < s->tensor + s->tensors; i++) {
        const trace_tensor *own = &t->tensors[i];
        const trace_tensor *twin = own + tensor_offset;
        if (!same_size(own, twin) || twin->born != own->born + op_offset ||
            !in_template(u, own->module) || !dies_alike(u, own, twin))
            return false;
    }
    return true;
}

/* The first stretch that does not end before the operator. */
static const stretch *stretch_from(const unfolding *u, int32_t op)
{
    const stretch *s = u->stretches;
    while (s->ops && op >= s->op + s->ops)
        s++;
    return s;
}

static int32_t unfolded_op(const unfolding *u, int32_t op, int32_t copy)
{
    if (op == NEVER)
        return NEVER;
    const stretch *s = stretch_from(u, op);
    return op + s->ops_added + (op >= s->op ? position_of(u, s, copy) * s->ops : 0);
}

int32_t unfolded_tensor(const unfolding *u, int32_t tensor, int32_t copy)
{
    const stretch *s = u->stretches;
    while (s->ops && tensor >= s->tensor + s->tensors)
        s++;
    return tensor + s->tensors_added +
           (tensor >= s->tensor ? position_of(u, s, copy) * s->tensors : 0);
}

/* Later layers meet the last copy, and earlier ones the first. */
static void move_tensors(trace *t, const unfolding *u, int32_t first, int32_t end, int32_t by)
{
    for (int32_t i = end - 1; i >= first; i--) {
        trace_tensor one = t->tensors[i];
        int32_t copy = one.module >= u->modules.first ? u->modules.copies : 0;
        one.born = unfolded_op(u, one.born, copy);
        one.dies = unfolded_op(u, one.dies, copy);
        t->tensors[i + by] = one;
    }
}

/* `steps` comes with the deaths of the stretch's twin, from before anything moved. It is left with
 * how much later each copy dies than the one before. */
static void copy_tensors(trace *t, const unfolding *u, const stretch *s, int32_t *steps)
{
    trace_tensor *own = &t->tensors[unfolded_tensor(u, s->tensor, 0)];
    for (int32_t i = s->tensors - 1; i >= 0; i--) {
        trace_tensor one = t->tensors[s->tensor + i];
        const stretch *last_use = one.dies == steps[i] ? NULL : stretch_around(u, one.dies);
        steps[i] = last_use ? -twin_offset(last_use, last_use->ops) : 0;
        one.born = unfolded_op(u, one.born, 0);
        one.dies = last_use ? one.dies - last_use->op + unfolded_op(u, last_use->op, 0)
                            : unfolded_op(u, one.dies, 0);
        own[i] = one;
    }
    int32_t birth_step = -twin_offset(s, s->ops);
    for (int32_t copy = 1, width = u->modules.width; copy <= u->modules.copies; copy++) {
        trace_tensor *to = own - (ptrdiff_t)copy * twin_offset(s, s->tensors);
        memcpy(to, own, (size_t)s->tensors * sizeof *to);
        for (int32_t i = 0, count = s->tensors; i < count; i++) {
            to[i].born += copy * birth_step;
            to[i].dies += copy * steps[i];
            to[i].module += copy * width;
        }
    }
}

static void copy_ops(trace *t, const unfolding *u, const stretch *s)
{
    trace_op *own = &t->ops[unfolded_op(u, s->op, 0)];
    memmove(own, &t->ops[s->op], (size_t)s->ops * sizeof *own);
    for (int32_t copy = 1, width = u->modules.width; copy <= u->modules.copies; copy++) {
        trace_op *to = own - (ptrdiff_t)copy * twin_offset(s, s->ops);
        memcpy(to, own, (size_t)s->ops * sizeof *to);
        for (const trace_op *end = to + s->ops; to < end; to++)
            to->module += copy * width;
    }
}

static void copy_stretches(trace *t, const unfolding *u, int32_t *twins)
{
    const stretch *end = &u->stretches[u->count];
    for (const stretch *s = u->stretches; s < end; s++)
        for (int32_t i = s->tensor; i < s->tensor + s->tensors; i++)
            *twins++ = t->tensors[i + twin_offset(s, s->tensors)].dies;

    /* From the end, so that nothing is overwritten before it has moved. */
    for (const stretch *s = end - 1; s >= u->stretches; s--) {
        int32_t after = s->op + s->ops;
        memmove(&t->ops[after + s[1].ops_added], &t->ops[after],
                (size_t)(s[1].op - after) * sizeof *t->ops);
        move_tensors(t, u, s->tensor + s->tensors, s[1].tensor, s[1].tensors_added);
        twins -= s->tensors;
        copy_ops(t, u, s);
        if (s->tensors)
            copy_tensors(t, u, s, twins);
    }
    move_tensors(t, u, 0, u->stretches->tensor, 0);
    for (const stretch *s = u->stretches; s < end && t->repetition_count < MOST_REPETITIONS; s++)
        t->repetitions[t->repetition_count++] =
            (repetition){s->op + s->ops_added, s->ops, s->tensor + s->tensors_added, s->tensors,
                         u->modules.copies};
    t->op_count += end->ops_added;
    t->tensor_count += end->tensors_added;
}

unfold_result unfold(trace *t, int32_t first_op, folded_modules modules, unfolding *out)
{
    *out = (unfolding){.modules = modules};
    if (!find_stretches(t, first_op, out))
        return UNFOLD_IRREGULAR;
    const stretch *end = &out->stretches[out->count];
    for (const stretch *s = out->stretches; s < end; s++)
        if (!matches_its_twin(t, out, s))
            return UNFOLD_IRREGULAR;

    int32_t *twins = malloc(((size_t)(end->tensors_added / modules.copies) + 1) * sizeof *twins);
    bool has_room = twins && trace_reserve(t, end->ops_added, end->tensors_added);
    if (has_room)
        copy_stretches(t, out, twins);
    free(twins);
    return has_room ? UNFOLDED : UNFOLD_NO_MEMORY;
}
