/* The order in which modules fetch their parameters, as ZeRO-3 records it. */
#pragma once

#include "parallel/strategy.h"

/* A module's parameters: so many members from `first` on, which may be none. */
typedef struct {
    member *first;
    int32_t count;
} parameter_run;

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its variable */
#define FOR_RUN(m, run)                                                                            \
    for (member *m = (run).first, *end_ = after(run); (m) != end_; (m) = (m)->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline member *after(parameter_run run)
{
    while (run.count-- > 0)
        run.first = run.first->next;
    return run.first;
}

/* A fetch, a release, or the end of a parameter's autograd node. */
typedef struct entry {
    parameter_run run;
    int32_t op;
    bool fetches, has_gradient, forward, recomputing, recorded_by_autograd;
    struct entry *next;
} entry;

enum { NO_USE = INT32_MAX };

typedef struct {
    member *member;
    int32_t step, next_use;
    bool is_kept; /* after it */
} use;

/* A step is a fetch. */
typedef struct {
    use *uses;
    int32_t use_count, step_count;
    int32_t *first_use; /* of each step, and one more */
    int64_t *traversed; /* elements, before each step */
} trace;

trace record_trace(graph *g, const entry *log);
