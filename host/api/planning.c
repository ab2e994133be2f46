/* The public functions that plan. */
#include <stdlib.h>

#include "fit/remedy.h"
#include "host/api/result.h"
#include "host/api/side_files.h"
#include "plan/make_plan.h"
#include "report/report.h"
#include "spec/option_table.h"

const char *trainfit_version(void)
{
    return TRAINFIT_VERSION;
}

typedef struct {
    const char *target;
    const recording *recorded;
    const job *options;
} plan_question;

static trainfit_status answer_plan(const void *question, writers *out, trainfit_error *err)
{
    const plan_question *asked = question;
    struct {
        job options;
        side_files files;
        basis basis;
        plan plan;
        change_list remedy;
    } *made = calloc(1, sizeof *made);
    if (!made)
        return out_of_memory(err);
    job *j = &made->options;
    trainfit_status status = take_options(asked->options, FOR_PLAN, j, err);
    if (status == TRAINFIT_OK)
        status = take_side_files(j, (const char *[]){asked->target, NULL}, &made->files, err);
    if (status == TRAINFIT_OK)
        status = basis_open(&made->basis, asked->target, asked->recorded, j, err);
    if (status == TRAINFIT_OK)
        status = make_plan(&made->basis, &made->basis.job, &made->plan, err);
    if (status == TRAINFIT_OK)
        status = find_remedy(&made->basis, &made->plan, &made->remedy, err);
    if (status == TRAINFIT_OK)
        status = unless_interrupted(j, err);
    if (status == TRAINFIT_OK) {
        plan_json(&made->plan, &made->remedy, &out->json);
        plan_text(&made->plan, &out->text);
        status = save_plan_files(&made->files, &made->plan, &made->basis.job, err);
    }
    notes_free(&made->remedy.lines);
    plan_free(&made->plan);
    basis_free(&made->basis);
    free(made);
    return status;
}

static trainfit_status answer_fit(const void *question, writers *out, trainfit_error *err)
{
    const plan_question *asked = question;
    struct {
        job options;
        side_files files;
        basis basis;
        fit_search search;
    } *made = calloc(1, sizeof *made);
    if (!made)
        return out_of_memory(err);
    job *j = &made->options;
    trainfit_status status = take_options(asked->options, FOR_FIT, j, err);
    if (status == TRAINFIT_OK)
        status = take_side_files(j, (const char *[]){asked->target, NULL}, &made->files, err);
    if (status == TRAINFIT_OK)
        status = basis_open(&made->basis, asked->target, NULL, j, err);
    if (status == TRAINFIT_OK)
        status = find_fits(&made->basis, false, &made->search, err);
    if (status == TRAINFIT_OK)
        status = unless_interrupted(j, err);
    if (status == TRAINFIT_OK)
        status = report_fit(&made->search, &out->json, &out->text, err);
    if (status == TRAINFIT_OK)
        status = save_fit_page(&made->files, &made->search, err);
    fit_free(&made->search);
    basis_free(&made->basis);
    free(made);
    return status;
}

trainfit_status trainfit_fit(const char *target, const trainfit_options *options,
                             trainfit_result **out, trainfit_error *err)
{
    return make_result(answer_fit, &(plan_question){target, NULL, options}, out, err);
}

trainfit_status trainfit_plan(const char *target, const trainfit_options *options,
                              trainfit_result **out, trainfit_error *err)
{
    return make_result(answer_plan, &(plan_question){target, NULL, options}, out, err);
}

trainfit_status trainfit_trace_plan(const trainfit_trace *step, const trainfit_options *options,
                                    trainfit_result **out, trainfit_error *err)
{
    return make_result(answer_plan, &(plan_question){NULL, step, options}, out, err);
}
