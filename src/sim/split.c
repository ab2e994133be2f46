#include "sim/split.h"

trainfit_status split_model(const model *whole, const job *j, model *part, trainfit_error *err)
{
    int64_t ranks = j->tensor_parallel;
    if (whole->family->layout != LAYOUT_LLAMA)
        return refuse(err,
                      "--tensor-parallel is not modelled for %s; shard it with --sharding fsdp2",
                      whole->family->type);
    if (whole->kv_heads % ranks || whole->heads % ranks || whole->inner % ranks)
        return refuse(err,
                      "--tensor-parallel %lld does not divide %s's %lld key heads and MLP width of "
                      "%lld; give a number that does",
                      (long long)ranks, whole->name, (long long)whole->kv_heads,
                      (long long)whole->inner);
    *part = *whole;
    part->heads /= ranks;
    part->kv_heads /= ranks;
    part->inner /= ranks;
    return TRAINFIT_OK;
}
