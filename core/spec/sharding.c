#include "spec/sharding.h"

#include "spec/job.h"

fsdp_spec fsdp_spec_of(const job *j)
{
    return (fsdp_spec){j->reshard,
                       is_fsdp(j->sharding) && !j->sync_each_batch && j->grad_accum > 1};
}

zero_spec zero_spec_of(const job *j)
{
    return (zero_spec){j->zero_bucket, j->zero_live, j->zero_reuse, j->zero_sub_group};
}
