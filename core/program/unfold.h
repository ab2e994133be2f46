/* Copies what a few layers did in a pass, in place of like layers that the pass left out. */
#pragma once

#include "program/trace.h"

/* The template is the `width` modules from `first`. The same number before it are its twin, and
 * `copies` times as many after it were left out. */
typedef struct {
    int32_t first, width, copies;
} folded_modules;

static inline bool is_copy(folded_modules m, int32_t module)
{
    return module >= m.first + m.width && module < m.first + m.width * (m.copies + 1);
}

/* A stretch of the template's operators, with the tensors that they make. */
typedef struct {
    int32_t op, ops, tensor, tensors;
    int32_t ops_added, tensors_added; /* by the copies of earlier stretches */
    bool descends;                    /* as a backward pass does, so its twin comes after it */
} stretch;

enum { MOST_STRETCHES = 4 };

typedef struct {
    folded_modules modules;
    stretch stretches[MOST_STRETCHES + 1]; /* and the end of the trace */
    int count;
} unfolding;

typedef enum { UNFOLDED, UNFOLD_IRREGULAR, UNFOLD_NO_MEMORY } unfold_result;

/* From that operator on. Changes nothing unless the template did just what its twin did. */
unfold_result unfold(trace *t, int32_t first_op, folded_modules modules, unfolding *out);

/* Where a tensor is now. One of the template's has several copies, counted from its own, 0. */
int32_t unfolded_tensor(const unfolding *u, int32_t tensor, int32_t copy);
