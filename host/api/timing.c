/* The public functions that time and calibrate. */
#include <stdlib.h>
#include <string.h>

#include "host/api/result.h"
#include "host/report/report.h"
#include "host/system/c_locale.h"
#include "host/timer/benchmark.h"
#include "host/timer/profile_store.h"
#include "host/timer/timer.h"

trainfit_status trainfit_timer_open(const trainfit_options *options, void *stream,
                                    trainfit_timer **out, trainfit_error *err)
{
    if (!out)
        return refuse(err, "the place for the timer is NULL");
    *out = NULL;
    job j;
    TRY(take_options(options, FOR_MEASURE, &j, err));
    locale_t callers = enter_c_locale();
    trainfit_status status = timer_open(&j, stream, out, err);
    leave_c_locale(callers);
    return status;
}

bool trainfit_timer_begin(trainfit_timer *timer)
{
    return timer && timer_begin(timer);
}

bool trainfit_timer_end(trainfit_timer *timer)
{
    if (timer)
        timer_end(timer);
    return timer && !timer->done && timer->status == TRAINFIT_OK;
}

void trainfit_timer_allocated(trainfit_timer *timer, int64_t peak_bytes)
{
    if (!timer)
        return;
    timer->timing.peak_bytes = (double)peak_bytes;
    timer->timing.peak_source = MEMORY_ALLOCATED;
}

typedef struct {
    timing timing;
    job options;
} timing_question;

static trainfit_status answer_timing(const void *question, writers *out, trainfit_error *err)
{
    const timing_question *asked = question;
    (void)err;
    report_timing(&asked->timing, &asked->options, &out->json, &out->text);
    return TRAINFIT_OK;
}

trainfit_status trainfit_timer_close(trainfit_timer *timer, trainfit_result **out,
                                     trainfit_error *err)
{
    if (out)
        *out = NULL;
    if (!timer)
        return out ? refuse(err, "the timer is NULL") : TRAINFIT_OK;
    timing_question asked = {.options = timer->options};
    locale_t callers = enter_c_locale();
    trainfit_status status = timer_close(timer, out ? &asked.timing : NULL, err);
    leave_c_locale(callers);
    if (out && status == TRAINFIT_OK)
        status = make_result(answer_timing, &asked, out, err);
    timing_free(&asked.timing);
    return status;
}

trainfit_status trainfit_measure(trainfit_call_fn *step, void *context, void *stream,
                                 const trainfit_options *options, trainfit_result **out,
                                 trainfit_error *err)
{
    if (out)
        *out = NULL;
    if (!step || !out)
        return refuse(err, "timing needs a step and a place for the result, not NULL");
    trainfit_timer *timer = NULL;
    TRY(trainfit_timer_open(options, stream, &timer, err));
    while (timer_begin(timer)) {
        int returned = step(context);
        if (returned) {
            trainfit_timer_close(timer, NULL, NULL);
            return fail_with(err, TRAINFIT_STOPPED, "the step returned %d", returned);
        }
        timer_end(timer);
    }
    return trainfit_timer_close(timer, out, err);
}

static trainfit_status answer_calibration(const void *question, writers *out, trainfit_error *err)
{
    (void)err;
    report_calibration(question, &out->json, &out->text);
    return TRAINFIT_OK;
}

/* A caller that was built with another header has a shorter or a longer struct. */
static trainfit_status take_trainer(const trainfit_trainer *given, trainfit_trainer *out,
                                    trainfit_error *err)
{
    const size_t first_size = offsetof(trainfit_trainer, gpu_memory) + sizeof given->gpu_memory;
    if (!given || given->size < first_size || !given->train)
        return refuse(err, "a trainer needs its `train`, and `size` set to its sizeof");
    for (size_t at = sizeof *out; at < given->size; at++)
        if (((const unsigned char *)given)[at])
            return refuse(err, "the trainer sets a member that trainfit " TRAINFIT_VERSION
                               " does not have; upgrade the library");
    *out = (trainfit_trainer){0};
    memcpy(out, given, given->size < sizeof *out ? given->size : sizeof *out);
    return TRAINFIT_OK;
}

trainfit_status trainfit_calibrate_model(const trainfit_trainer *trainer,
                                         const trainfit_options *options, trainfit_result **out,
                                         trainfit_error *err)
{
    if (!out)
        return refuse(err, "the place for the result is NULL");
    *out = NULL;
    job j;
    TRY(take_options(options, FOR_CALIBRATE_MODEL, &j, err));
    trainfit_trainer whole;
    TRY(take_trainer(trainer, &whole, err));
    calibration c = {0};
    trainfit_status status = calibrate_model(&whole, &j, &c, err);
    if (status == TRAINFIT_OK)
        status = make_result(answer_calibration, &c, out, err);
    timing_free(&c.steps);
    return status;
}

typedef struct {
    const job *options;
    trainfit_progress_fn *progress;
    void *context;
    locale_t callers;
} profile_question;

/* The caller's function runs in the caller's locale. */
static int pass_on_progress(void *question, double done, const char *doing)
{
    const profile_question *asked = question;
    locale_t ours = uselocale(asked->callers);
    int returned = asked->progress ? asked->progress(asked->context, done, doing) : 0;
    uselocale(ours);
    return returned;
}

static trainfit_status answer_profile(const void *question, writers *out, trainfit_error *err)
{
    const profile_question *asked = question;
    job j;
    TRY(take_options(asked->options, FOR_CALIBRATE, &j, err));
    profile p = {0};
    trainfit_status status = benchmark_device(&j, pass_on_progress, (void *)asked, &p, err);
    if (status == TRAINFIT_OK) {
        profile_json(&p, &out->json);
        profile_text(&p, j.output, &out->text);
    }
    if (status == TRAINFIT_OK && *j.output && !out->json.failed)
        status = profile_save(&p, j.output, err);
    profile_free(&p);
    return status;
}

trainfit_status trainfit_calibrate(const trainfit_options *options, trainfit_progress_fn *progress,
                                   void *context, trainfit_result **out, trainfit_error *err)
{
    profile_question asked = {options, progress, context, uselocale((locale_t)0)};
    return make_result(answer_profile, &asked, out, err);
}
