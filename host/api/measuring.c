/* The public functions that look at this machine. */
#include <stdlib.h>

#include "host/api/outputs.h"
#include "host/api/result.h"
#include "host/files/file_writer.h"
#include "host/report/report.h"
#include "host/system/c_locale.h"

static trainfit_status answer_devices(const void *options, writers *out, trainfit_error *err)
{
    job j;
    TRY(take_options(options, FOR_DEVICES, &j, err));
    survey *s = NULL;
    trainfit_status status = survey_open(&j, false, &s, err);
    if (status == TRAINFIT_OK) {
        survey_read(s);
        devices_json(s, &out->json);
        devices_text(s, &out->text);
    }
    survey_close(s);
    return status;
}

trainfit_status trainfit_devices(const trainfit_options *options, trainfit_result **out,
                                 trainfit_error *err)
{
    return make_result(answer_devices, options, out, err);
}

static trainfit_status answer_budget(const void *options, writers *out, trainfit_error *err)
{
    job j;
    TRY(take_options(options, FOR_BUDGET, &j, err));
    budget b = {0};
    trainfit_status status = make_budget(&j, &b, err);
    if (status == TRAINFIT_OK)
        report_budget(&b, &j, &out->json, &out->text);
    notes_free(&b.notes);
    return status;
}

trainfit_status trainfit_budget(const trainfit_options *options, trainfit_result **out,
                                trainfit_error *err)
{
    return make_result(answer_budget, options, out, err);
}

trainfit_status trainfit_watch_open(const trainfit_options *options, trainfit_watch **out,
                                    trainfit_error *err)
{
    if (!out)
        return refuse(err, "the place for the watch is NULL");
    *out = NULL;
    job j;
    TRY(take_options(options, FOR_WATCH, &j, err));
    locale_t callers = enter_c_locale();
    trainfit_status status = check_outputs(&j, NULL, err);
    if (status == TRAINFIT_OK)
        status = survey_open(&j, *j.device != '\0', out, err);
    leave_c_locale(callers);
    if (status != TRAINFIT_OK) {
        survey_close(*out);
        *out = NULL;
    }
    return status;
}

static trainfit_status answer_watch(const void *question, writers *out, trainfit_error *err)
{
    survey *s = *(survey *const *)question;
    if (!s)
        return refuse(err, "the watch is NULL");
    survey_read(s);
    out->json.one_line = true;
    devices_json(s, &out->json);
    watch_table(s, &out->text);
    watch_lines(s, &out->plain);
    if (!*s->options.prometheus)
        return TRAINFIT_OK;
    text_writer metrics = {0};
    watch_metrics(s, &metrics);
    trainfit_status status =
        metrics.failed ? out_of_memory(err)
                       : write_file(s->options.prometheus, METRICS_FILE, metrics.text, err);
    free(metrics.text);
    return status;
}

trainfit_status trainfit_watch_next(trainfit_watch *watch, trainfit_result **out,
                                    trainfit_error *err)
{
    return make_result(answer_watch, &watch, out, err);
}

void trainfit_watch_close(trainfit_watch *watch)
{
    survey_close(watch);
}
