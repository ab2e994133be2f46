#include "program/fold.h"

#include <stdlib.h>

#include "base/arena.h"

static bool is_folded(const program *prog, int32_t op)
{
    return module_runs(prog, prog->ops[op].module) > 1;
}

static bool list_segments(program *prog)
{
    for (int32_t op = 0; op < prog->op_count; op++) {
        if (!is_folded(prog, op))
            continue;
        segment s = {.op = op, .tensor = first_born(prog, op)};
        s.runs = (int32_t)module_runs(prog, prog->ops[op].module);
        s.descends = op > 0 && prog->ops[op - 1].module > prog->ops[op].module;
        while (op < prog->op_count && is_folded(prog, op))
            op++;
        s.ops = op - s.op;
        s.tensors = first_born(prog, op) - s.tensor;
        if (prog->repeated_count == prog->repeated_capacity) {
            segment *grown = grow_array(prog->repeated, &prog->repeated_capacity, sizeof *grown);
            if (!grown)
                return false;
            prog->repeated = grown;
        }
        prog->repeated[prog->repeated_count++] = s;
    }
    return true;
}

/* From each of its modules to the same one in the layer that runs next. */
static int32_t module_step(const program *prog, const segment *s)
{
    return prog->ops[s->op + s->ops].module - prog->ops[s->op].module;
}

/* `side` is -1 for the neighbour that runs before the segment, and 1 for the one after it. */
static bool matches_neighbour(const program *prog, const segment *s, int side)
{
    int32_t ops = side * s->ops;
    int32_t tensors = side * s->tensors;
    if (first_born(prog, s->op + ops) != s->tensor + tensors ||
        first_born(prog, s->op + ops + s->ops) != s->tensor + tensors + s->tensors)
        return false;
    int32_t modules = side * module_step(prog, s);
    for (const program_op *own = prog->ops + s->op; own < prog->ops + s->op + s->ops; own++)
        if (!same_work(own, own + ops) || own[ops].module != own->module + modules)
            return false;
    for (int32_t i = s->tensor; i < s->tensor + s->tensors; i++) {
        const program_tensor *own = &prog->tensors[i];
        const program_tensor *twin = own + tensors;
        if (!same_size(own, twin) || own->role != twin->role || own->place != twin->place ||
            twin->born != own->born + ops)
            return false;
    }
    return true;
}

static bool contains(const segment *s, int32_t op, int neighbours)
{
    return op >= s->op - neighbours * s->ops && op < s->op + (1 + neighbours) * s->ops;
}

/* The segment of the same layers that has the operator, or whose neighbour has; or NULL. */
static const segment *segment_near(const program *prog, const segment *own, int32_t op)
{
    if (contains(own, op, 1))
        return own;
    for (const segment *s = prog->repeated; s < prog->repeated + prog->repeated_count; s++)
        if (contains(s, op, 1) &&
            abs(prog->ops[s->op].module - prog->ops[own->op].module) < abs(module_step(prog, own)))
            return s;
    return NULL;
}

/* Unless all three die together, one of the tensor and its twins dies in a repeated segment, and is
 * counted in `*inside`. */
static bool dies_regularly(const program *prog, const segment *s, const program_tensor *own,
                           int32_t *inside)
{
    if (own->dies == own[-s->tensors].dies && own->dies == own[s->tensors].dies)
        return true;
    const segment *last_use = segment_near(prog, s, own->dies);
    if (!last_use)
        return false;
    int32_t step = last_use->descends == s->descends ? last_use->ops : -last_use->ops;
    for (int side = -1; side <= 1; side++) {
        int32_t expected = own->dies + side * step;
        if (contains(last_use, expected, 1) && own[(ptrdiff_t)side * s->tensors].dies != expected)
            return false;
    }
    ++*inside;
    return true;
}

fold_result find_repeated_segments(program *prog)
{
    if (!sort_by_birth(prog) || !list_segments(prog))
        return FOLD_NO_MEMORY;
    if (!prog->repeated_count)
        return FOLD_REGULAR;
    const segment *end = prog->repeated + prog->repeated_count;
    for (const segment *s = prog->repeated; s < end; s++)
        if (s->op < s->ops || s->op + 2 * s->ops > prog->op_count ||
            !matches_neighbour(prog, s, -1) || !matches_neighbour(prog, s, 1))
            return FOLD_IRREGULAR;

    int32_t inside = 0;
    for (const segment *s = prog->repeated; s < end; s++)
        for (int32_t i = s->tensor; i < s->tensor + s->tensors; i++)
            if (!dies_regularly(prog, s, &prog->tensors[i], &inside))
                return FOLD_IRREGULAR;
    /* Any other tensor that dies in such a segment would be freed in each of its runs. */
    for (int32_t i = 0; i < prog->tensor_count; i++)
        inside -= prog->tensors[i].dies != NEVER && is_folded(prog, prog->tensors[i].dies);
    return inside == 0 ? FOLD_REGULAR : FOLD_IRREGULAR;
}
