/* Shapes and strides, by PyTorch's rules: they decide which reshapes are free and which copy. */
#pragma once

#include "base/common.h"

enum { MAX_RANK = 6, NO_AXIS = -1 };

typedef struct {
    int64_t dim[MAX_RANK];
    int rank;
    int batch_axis; /* the one dimension that grows with the batch, or NO_AXIS */
} shape;

typedef struct {
    shape size;
    int64_t stride[MAX_RANK];
} layout;

#define SHAPE_ON(axis, ...) ((shape){{__VA_ARGS__}, (int)COUNT(((int64_t[]){__VA_ARGS__})), (axis)})
#define FIXED(...) SHAPE_ON(NO_AXIS, __VA_ARGS__)
#define BATCHED(...) SHAPE_ON(0, __VA_ARGS__)
#define SCALAR ((shape){.batch_axis = NO_AXIS})

int64_t element_count(const shape *s);
bool same_dims(const shape *a, const shape *b);

/* `s` with another last dimension. */
shape with_width(shape s, int64_t width);

layout contiguous_layout(shape s);
bool is_contiguous(const layout *l);

/* Whether the elements fill their storage once each, in any order. */
bool is_dense(const layout *l);

/* The result of an element-wise operator: the broadcast shape, in its inputs' order of dimensions.
 * `b` may be NULL. */
layout pointwise_layout(const layout *a, const layout *b);

/* Finds strides that show `from` as `to` without a copy; false if there are none. */
bool view_layout(const layout *from, shape to, layout *out);
