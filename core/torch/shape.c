#include "torch/shape.h"

int64_t element_count(const shape *s)
{
    int64_t count = 1;
    for (int i = 0; i < s->rank; i++)
        count = size_mul(count, s->dim[i]);
    return count;
}

bool same_dims(const shape *a, const shape *b)
{
    if (a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dim[i] != b->dim[i])
            return false;
    return true;
}

shape with_width(shape s, int64_t width)
{
    s.dim[s.rank - 1] = width;
    return s;
}

layout contiguous_layout(shape s)
{
    layout l = {.size = s};
    int64_t step = 1;
    for (int i = s.rank - 1; i >= 0; i--) {
        l.stride[i] = step;
        step = size_mul(step, s.dim[i]);
    }
    return l;
}

bool is_contiguous(const layout *l)
{
    int64_t step = 1;
    for (int i = l->size.rank - 1; i >= 0; i--) {
        if (l->size.dim[i] != 1 && l->stride[i] != step)
            return false;
        step = size_mul(step, l->size.dim[i]);
    }
    return true;
}

bool is_dense(const layout *l)
{
    layout packed = pointwise_layout(l, NULL);
    for (int i = 0; i < l->size.rank; i++)
        if (l->size.dim[i] != 1 && l->stride[i] != packed.stride[i])
            return false;
    return true;
}

/* An input's stride along an axis of the result; 0 where it says nothing about the order. */
static int64_t stride_along(const layout *l, int axis, int rank)
{
    int own = l ? axis - (rank - l->size.rank) : -1;
    return own < 0 || l->size.dim[own] == 1 ? 0 : l->stride[own];
}

/* Positive if `axis` should lie outside `other`. The first input that has an opinion decides. */
static int compare_axes(const layout *const inputs[2], int axis, int other, int rank)
{
    for (int i = 0; i < 2; i++) {
        int64_t a = stride_along(inputs[i], axis, rank);
        int64_t b = stride_along(inputs[i], other, rank);
        if (a && b && a != b)
            return a > b ? 1 : -1;
    }
    return 0;
}

static shape broadcast(const shape *a, const shape *b)
{
    const shape *lower = a->rank < b->rank ? a : b;
    shape result = a->rank < b->rank ? *b : *a;
    int offset = result.rank - lower->rank;
    for (int i = 0; i < lower->rank; i++)
        if (result.dim[i + offset] == 1)
            result.dim[i + offset] = lower->dim[i];
    if (lower->batch_axis != NO_AXIS)
        result.batch_axis = lower->batch_axis + offset;
    return result;
}

layout pointwise_layout(const layout *a, const layout *b)
{
    shape size = b ? broadcast(&a->size, &b->size) : a->size;
    if (is_contiguous(a) && (!b || is_contiguous(b)))
        return contiguous_layout(size);

    const layout *const inputs[2] = {a, b};
    int order[MAX_RANK] = {0}; /* innermost axis first */
    for (int i = 0; i < size.rank; i++) {
        order[i] = size.rank - 1 - i;
        for (int moving = i, before = i - 1; before >= 0; before--) {
            int comparison = compare_axes(inputs, order[before], order[moving], size.rank);
            if (comparison < 0)
                break;
            if (comparison > 0) {
                int displaced = order[before];
                order[before] = order[moving];
                order[moving] = displaced;
                moving = before;
            }
        }
    }
    layout result = {.size = size};
    int64_t step = 1;
    for (int i = 0; i < size.rank; i++) {
        result.stride[order[i]] = step;
        step = size_mul(step, size.dim[order[i]]);
    }
    return result;
}

bool view_layout(const layout *from, shape to, layout *out)
{
    *out = contiguous_layout(to);
    if (is_contiguous(from))
        return true;

    /* From the inside out, each run of evenly spaced elements must be whole new dimensions. */
    int next = to.rank - 1;
    for (int axis = from->size.rank - 1; axis >= 0;) {
        if (from->size.dim[axis] == 1) {
            axis--;
            continue;
        }
        int64_t spacing = from->stride[axis];
        int64_t run = 1;
        while (axis >= 0 &&
               (from->size.dim[axis] == 1 || from->stride[axis] == size_mul(run, spacing)))
            run = size_mul(run, from->size.dim[axis--]);
        int64_t covered = 1;
        for (; next >= 0 && covered < run; next--) {
            out->stride[next] = size_mul(covered, spacing);
            covered = size_mul(covered, to.dim[next]);
        }
        if (covered != run)
            return false;
    }
    return true;
}
