/* The public functions for steps that were recorded elsewhere. */
#include <stdlib.h>

#include "base/strings.h"
#include "host/api/result.h"
#include "host/files/file_writer.h"
#include "host/system/c_locale.h"
#include "plan/resolve.h"
#include "report/report.h"

static trainfit_status answer_hardware(const void *options, writers *out, trainfit_error *err)
{
    job j;
    TRY(take_options(options, FOR_PLAN, &j, err));
    hardware_sources from = {0};
    hardware h;
    trainfit_status status = choose_hardware(&j, &from, &h, NULL, err);
    if (status == TRAINFIT_OK)
        status = resolve_for_hardware(&j, &h, NULL, err);
    if (status == TRAINFIT_OK)
        report_hardware(&h, &j, &out->json, &out->text);
    sources_free(&from);
    return status;
}

trainfit_status trainfit_hardware(const trainfit_options *options, trainfit_result **out,
                                  trainfit_error *err)
{
    return make_result(answer_hardware, options, out, err);
}

trainfit_status trainfit_trace_parse(const char *text, trainfit_trace **out, trainfit_error *err)
{
    if (out)
        *out = NULL;
    if (!text || !out)
        return refuse(err, "a trace needs its text and a place to be stored, not NULL");
    recording *r = calloc(1, sizeof *r);
    if (!r)
        return out_of_memory(err);
    locale_t callers = enter_c_locale();
    trainfit_status status = recording_parse(text, "trace", r, err);
    leave_c_locale(callers);
    if (status == TRAINFIT_OK)
        *out = r;
    else
        trainfit_trace_free(r);
    return status;
}

static trainfit_status count_items(const recording *step, double *items, trainfit_error *err)
{
    *items = (double)step->batch;
    for (const setting *s = step->settings; s; s = s->next) {
        double count = 1;
        if (position_in("seq|grad-accum", s->key) >= 0 &&
            !(parse_number(s->value, &count) && count >= 1))
            return refuse(err, "the trace's %s is %s; it must be a count from 1 up", s->key,
                          s->value);
        *items *= count;
    }
    return TRAINFIT_OK;
}

trainfit_status trainfit_trace_forward_flops(const trainfit_trace *step, double *out,
                                             trainfit_error *err)
{
    if (!step || !out)
        return refuse(err, "the trace or the place for its FLOPs is NULL");
    double items = 0;
    locale_t callers = enter_c_locale();
    trainfit_status status = count_items(step, &items, err);
    leave_c_locale(callers);
    TRY(status);
    workload w;
    status = workload_build(program_for(step, step->batch), &w, err);
    if (status == TRAINFIT_OK) {
        flop_counts flops = count_flops(&w, step->batch);
        *out = (flops.forward + flops.forward_bias) / items;
    }
    workload_free(&w);
    return status;
}

trainfit_status trainfit_trace_save(const trainfit_trace *step, const char *path,
                                    trainfit_error *err)
{
    if (!step || !path)
        return refuse(err, "saving needs a trace and a path, not NULL");
    locale_t callers = enter_c_locale();
    char *text = NULL;
    trainfit_status status = recording_text(step, &text, err);
    if (status == TRAINFIT_OK)
        status = write_file(path, TRACE_FILE, text, err);
    free(text);
    leave_c_locale(callers);
    return status;
}

void trainfit_trace_free(trainfit_trace *step)
{
    if (step)
        recording_free(step);
    free(step);
}
