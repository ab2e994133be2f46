#include "memory/host_memory.h"

#include <stdlib.h>

trainfit_status sum_host_memory(const trace *t, int64_t batch, host_memory *out,
                                trainfit_error *err)
{
    double *changes = NULL; /* at each operator; made only if anything there comes and goes */
    *out = (host_memory){0};
    for (const trace_tensor *one = t->tensors; one < t->tensors + t->tensor_count; one++) {
        if (one->place == ON_DEVICE)
            continue;
        int64_t bytes = tensor_bytes(one, batch);
        if (t->ops[one->born].phase == PHASE_CHECKPOINT) {
            out->saving_bytes = size_add(out->saving_bytes, bytes);
        } else if (one->dies == NEVER) {
            out->training_bytes = size_add(out->training_bytes, bytes);
        } else {
            changes = changes ? changes : calloc((size_t)t->op_count + 1, sizeof *changes);
            if (!changes)
                return out_of_memory(err);
            changes[one->born] += (double)bytes;
            changes[one->dies + 1] -= (double)bytes;
        }
    }
    double live = 0;
    double peak = 0;
    for (int32_t i = 0; changes && i < t->op_count; i++) {
        live += changes[i];
        peak = fmax(peak, live);
    }
    free(changes);
    out->training_bytes = size_add(out->training_bytes, peak < 0x1p63 ? (int64_t)peak : TOO_LARGE);
    return TRAINFIT_OK;
}
