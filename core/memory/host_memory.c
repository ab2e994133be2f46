#include "memory/host_memory.h"

#include "memory/sums.h"

trainfit_status sum_host_memory(const program *prog, int64_t batch, host_memory *out,
                                trainfit_error *err)
{
    bool comes_and_goes = false;
    *out = (host_memory){0};
    for (const program_tensor *one = prog->tensors; one < prog->tensors + prog->tensor_count;
         one++) {
        if (one->place == ON_DEVICE)
            continue;
        int64_t bytes = size_mul(tensor_bytes(one, batch), module_runs(prog, one->module));
        if (prog->ops[one->born].phase == PHASE_CHECKPOINT)
            out->saving_bytes = size_add(out->saving_bytes, bytes);
        else if (one->place == ON_FIRST_HOST)
            out->first_loading_bytes = size_add(out->first_loading_bytes, bytes);
        else if (one->dies == NEVER)
            out->training_bytes = size_add(out->training_bytes, bytes);
        else
            comes_and_goes = true;
    }
    if (!comes_and_goes)
        return TRAINFIT_OK;
    timeline line;
    trainfit_status status = timeline_build(prog, HOST_MEMORY, &line, err);
    if (status == TRAINFIT_OK) {
        out->loading_bytes = peak_of_passages(&line, batch, 0, line.step_begin);
        out->training_bytes =
            size_add(out->training_bytes,
                     peak_of_passages(&line, batch, line.step_begin, line.passage_count));
    }
    timeline_free(&line);
    return status;
}

machine_peak peak_of_machine(const host_memory *host, int64_t ranks)
{
    int64_t loading = size_add(size_mul(host->loading_bytes, ranks), host->first_loading_bytes);
    int64_t later = size_add(size_mul(host->training_bytes, ranks), host->saving_bytes);
    if (loading > later)
        return (machine_peak){loading, PHASE_LOAD};
    return (machine_peak){later, host->saving_bytes ? PHASE_CHECKPOINT : PHASE_OPTIMIZER};
}
