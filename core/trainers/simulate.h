/* Has a trainer write its run of a model, over shapes, as a program. */
#pragma once

#include "base/arena.h"
#include "model/model.h"
#include "spec/spec.h"

/* Both give the same figures. Only what lists operators or tensors one by one needs every layer. */
typedef enum { FOLDED_LAYERS, EVERY_LAYER } layer_detail;

struct graph;
typedef void trainer_fn(struct graph *g, const model *m);

trainer_fn *trainer_of(const spec *s);

/* `work` is the caller's so that several simulations can use the same pages, and so is `out`, to
 * trace_free, also on failure. */
trainfit_status simulate(trainer_fn *trainer, const model *m, const spec *s, layer_detail detail,
                         arena *work, program *out, trainfit_error *err);

/* Counts the whole model's parameters without running a step, so with no optimizer state. */
trainfit_status take_inventory(const model *m, const spec *s, program_inventory *out,
                               trainfit_error *err);
