/* A trace as the allocator sees it: requests and frees in order, with kernels' own among them. */
#pragma once

#include "base/error.h"
#include "program/trace.h"

typedef enum {
    EVENT_ALLOCATE,      /* a tensor */
    EVENT_ALLOCATE_ONCE, /* a tensor that is never freed */
    EVENT_FREE,
    EVENT_SCRATCH,   /* an operator's buffers come and go */
    EVENT_WORKSPACE, /* the first product on a thread, whose BLAS workspace then stays */
} event_kind;

typedef struct {
    int32_t subject;    /* a tensor; for the last two kinds, an operator */
    unsigned kind : 4;  /* event_kind */
    unsigned size : 28; /* the tensor's, among the timeline's `sizes` */
} event;

/* Tensors have few sizes, so each is worked out once for a batch. */
typedef struct {
    const trace_tensor *example;
    int64_t resident; /* how many of them are there when a settled step begins */
    int64_t counted;  /* sum_tensors' own */
} tensor_size;

typedef struct {
    const trace *trace;
    event *events;
    int32_t count, step_begin;
    int32_t forward_begin, forward_end; /* of the last micro-step */
    bool has_paged;
    tensor_size *sizes;
    int32_t size_count, size_capacity;
    bool on_cpu; /* which has neither CUDA's scratch nor its caching allocator */
} timeline;

/* `out` borrows the trace, and is the caller's to timeline_free, also on failure. */
trainfit_status timeline_build(const trace *t, bool on_cpu, timeline *out, trainfit_error *err);
void timeline_free(timeline *line);

/* The operator during which the event happens. */
int32_t event_op(const timeline *line, event e);

/* Sums of operators' outputs over a settled step, each rounded as the allocator rounds. */
typedef struct {
    int64_t peak_bytes; /* TOO_LARGE on overflow */
    phase peak_phase;
    int64_t saved_bytes; /* growth across the last forward pass */
    int64_t paged_bytes;
} tensor_totals;

tensor_totals sum_tensors(timeline *line, int64_t batch);

/* The most that tensors of some roles hold at once, in set-up or a settled step. `roles` has a bit
 * for each. */
int64_t peak_of_roles(const timeline *line, int64_t batch, unsigned roles);

/* No larger batch can fit, because its tensors alone would not. */
int64_t batch_ceiling(const timeline *line, int64_t capacity);
