/* A trace, into a plan and its FLOPs; and what is saved of it must be readable. */
#include <string.h>

#include "harness.h"
#include "host/local/local.h"
#include "program/recording.h"

void fuzz_one(const fuzz_input *in)
{
    trainfit_trace *step = NULL;
    trainfit_error err = {""};
    check_plan(FIRST_FILE, "gpu=h100", in);
    if (!check_status(trainfit_trace_parse(in->text, &step, &err), &err))
        return;
    double flops = 0;
    if (check_status(trainfit_trace_forward_flops(step, &flops, &err), &err))
        require(isfinite(flops) && flops >= 0, "FLOPs that are no count", "");
    recording again = {0};
    remove(WRITTEN_FILE); /* which may be the plan's page */
    require(trainfit_trace_save(step, WRITTEN_FILE, &err) == TRAINFIT_OK &&
                recording_read(&local_host, WRITTEN_FILE, &again, &err) == TRAINFIT_OK,
            "a trace that cannot be saved and read", err.message);
    recording_free(&again);
    trainfit_trace_free(step);
}
