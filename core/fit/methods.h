/* The choices of methods that are worth a trial. */
#pragma once

#include "fit/trial.h"

/* Runs the trial of one, and says how it went. */
typedef trainfit_status method_fn(void *context, const variation *v, trial_summary *summary);

/* From `start`, with each sharding, offload, optimizer and way to save activations, but for those
 * that earlier trials show to be pointless. `plain` leaves out DeepSpeed and offloading. */
trainfit_status each_method(const search_space *s, variation start, bool plain, method_fn *visit,
                            void *context);

/* With Liger's loss and kernels, as far as they can be had: they cost neither time nor memory. */
variation with_best_kernels(const search_space *s, variation v);

/* The sharding that needs the least memory on very many GPUs. */
int leanest_sharding(const search_space *s);
