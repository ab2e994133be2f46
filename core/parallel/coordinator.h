/* ZeRO-3's gathering of parameters, module by module.
 *
 * DeepSpeed prefetches along the order of modules that an earlier step recorded. Here a pass only
 * logs its fetches and releases, each with operators that do nothing; once the order is known,
 * those become the collectives, and the gathered tensors are added between them. */
#pragma once

#include "parallel/module_order.h"

typedef struct coordinator coordinator;

coordinator *new_coordinator(graph *g, parallel *p);

void log_fetch(graph *g, coordinator *c, parameter_run run, bool forward);
void log_release(graph *g, coordinator *c, parameter_run run, bool forward, int32_t after_op);

/* The autograd node of that parameter has run. */
void log_gradient(graph *g, coordinator *c, member *m);

/* Gives the log its collectives and tensors, and empties it. With `is_usual` it is the order that
 * DeepSpeed has recorded; otherwise the latest such log is, for as long as the two agree. */
void play_log(graph *g, coordinator *c, bool is_usual);

static inline bool is_persistent(const graph *g, const member *m)
{
    return m->elements <= g->spec->zero.persist;
}

static inline int64_t partition_of(const parallel *p, const member *m)
{
    return ceil_div(m->elements, p->ranks);
}
