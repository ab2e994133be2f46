#include "host/device/budget.h"

#include "base/strings.h"
#include "host/device/survey.h"
#include "spec/option_table.h"

static trainfit_status check_options(const job *j, trainfit_error *err)
{
    if (!job_given(j, weights) || !job_given(j, per_item))
        return refuse(err, "a budget needs both --weights SIZE and --per-item SIZE");
    if (j->safety > 1)
        return refuse(err, "--safety is a share of free memory, so at most 1; write it like 0.8");
    if (job_given(j, min) && j->min > j->max)
        return refuse(err, "--min %lld is above --max %lld; change one", (long long)j->min,
                      (long long)j->max);
    if (job_given(j, free) && job_given(j, device))
        return refuse(err, "--free and --device both give the free memory; keep one");
    return TRAINFIT_OK;
}

static trainfit_status ask_device(const job *j, budget *out, trainfit_error *err)
{
    survey *s = NULL;
    trainfit_status status = survey_open(j, true, &s, err);
    if (status == TRAINFIT_OK) {
        out->free_bytes = read_device(s->selected).free_bytes;
        copy_string(out->device, sizeof out->device, s->selected->label);
        copy_notes(&out->notes, &s->machine.notes);
        if (s->selected->type == DEVICE_CPU && !*j->device)
            add_note(&out->notes, NOTE_ASSUMPTION, "no_gpu",
                     "No GPU is visible, so this is the host's memory.");
    }
    survey_close(s);
    return status;
}

trainfit_status make_budget(const job *j, budget *out, trainfit_error *err)
{
    TRY(check_options(j, err));
    out->free_bytes = (double)j->free;
    if (!job_given(j, free))
        TRY(ask_device(j, out, err));

    if (isnan(out->free_bytes)) {
        out->usable_bytes = NAN;
        out->items = min64(j->min, j->max);
        add_note(&out->notes, NOTE_WARNING, "free_memory",
                 "The free memory of %s is unknown, so this is the minimum, and it may not fit.",
                 out->device);
    } else {
        int64_t usable = max64(0, llround(out->free_bytes * j->safety) - j->weights);
        out->usable_bytes = (double)usable;
        out->items = min64(usable / j->per_item, j->max);
        out->capped = usable / j->per_item > j->max;
    }
    return out->notes.lost ? out_of_memory(err) : TRAINFIT_OK;
}
