#include "spec/job.h"

int job_precision(const job *j, bool has_bf16)
{
    if (j->precision != PRECISION_AUTO)
        return j->precision;
    if (has_bf16)
        return PRECISION_BF16;
    return job_has_adapters(j) ? PRECISION_FP16 : PRECISION_FP16_MIXED;
}

void job_set_precision(job *j, int precision)
{
    j->precision = precision;
    j->autocast &= precision != PRECISION_FP32;
}
