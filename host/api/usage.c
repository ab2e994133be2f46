/* The public functions that say what a run used, and put that beside its plan. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/api/outputs.h"
#include "host/api/result.h"
#include "host/api/side_files.h"
#include "host/compare/compare.h"
#include "host/compare/correction.h"
#include "host/files/file_writer.h"
#include "host/monitor/monitor.h"
#include "host/report/report.h"
#include "host/system/c_locale.h"

static void free_plan(forecast *f)
{
    if (f)
        notes_free(&f->notes);
    free(f);
}

/* `*out` stays NULL without --plan, and is the caller's to free_plan, also on failure. */
static trainfit_status read_plan(const job *j, forecast **out, trainfit_error *err)
{
    if (!*j->plan && (*j->correct_profile || !isnan(j->step_seconds)))
        return refuse(err, "%s needs a plan to compare with; add --plan FILE",
                      *j->correct_profile ? "--correct-profile" : "--step-seconds");
    if (!*j->plan)
        return TRAINFIT_OK;
    *out = calloc(1, sizeof **out);
    if (!*out)
        return out_of_memory(err);
    TRY(forecast_read(j->plan, *out, err));
    return *j->correct_profile ? check_correctable(*out, j->correct_profile, err) : TRAINFIT_OK;
}

/* A usage comes from one of these three. */
typedef struct {
    const char *const *paths;
    trainfit_region *region;
    trainfit_monitor *monitor;
    const job *options;
} usage_source;

typedef struct {
    usage usage;
    job options;
    side_files files;
    forecast *plan; /* NULL if there is none, and then there is no comparison */
    comparison comparison;
} usage_question;

static trainfit_status answer_usage(const void *question, writers *out, trainfit_error *err)
{
    const usage_question *asked = question;
    const comparison *c = asked->plan ? &asked->comparison : NULL;
    usage_json(&asked->usage, &asked->options, c, &out->json);
    usage_text(&asked->usage, &asked->options, c, &out->text);
    if (asked->usage.notes.lost || asked->comparison.causes.lost)
        return out_of_memory(err);
    if (!*asked->files.html)
        return TRAINFIT_OK;
    text_writer page = {0};
    write_record_page(&asked->usage, &asked->options, c, &page);
    return save_written(TRAINFIT_OK, &page, asked->files.html, PAGE_FILE, err);
}

static trainfit_status find_usage(usage_source from, usage_question *asked, trainfit_error *err)
{
    if (from.region || from.monitor)
        asked->options = *from.options;
    if (from.region)
        return region_end(from.region, &asked->usage, err);
    if (from.monitor) {
        asked->plan = from.monitor->plan;
        from.monitor->plan = NULL;
        return monitor_stop(from.monitor, &asked->usage, err);
    }
    TRY(take_options(from.options, FOR_REPORT, &asked->options, err));
    TRY(take_side_files(&asked->options, from.paths, &asked->files, err));
    TRY(read_plan(&asked->options, &asked->plan, err));
    asked->usage.keeps_arguments = asked->options.keep_arguments;
    asked->usage.keeps_history = *asked->files.html != '\0';
    return merge_records(from.paths, &asked->usage, err);
}

/* A monitor cannot be asked again, so a correction that it cannot make costs only a warning. */
static trainfit_status compare(usage_question *asked, bool live, trainfit_error *err)
{
    const char *path = asked->options.correct_profile;
    compare_run(asked->plan, &asked->usage, asked->options.step_seconds, &asked->comparison);
    if (!*path)
        return TRAINFIT_OK;
    if (!live)
        return correct_profile(asked->plan, &asked->usage, path, &asked->comparison, err);
    trainfit_error why;
    if (correct_profile(asked->plan, &asked->usage, path, &asked->comparison, &why) != TRAINFIT_OK)
        add_note(&asked->usage.notes, NOTE_WARNING, "unreadable_record", "%s.", why.message);
    return TRAINFIT_OK;
}

static trainfit_status usage_result(usage_source from, trainfit_result **out, trainfit_error *err)
{
    locale_t callers = enter_c_locale();
    usage_question asked = {0};
    trainfit_status status = find_usage(from, &asked, err);
    if (out && status == TRAINFIT_OK && asked.plan)
        status = compare(&asked, from.monitor != NULL, err);
    leave_c_locale(callers);
    if (out)
        *out = NULL;
    if (out && status == TRAINFIT_OK)
        status = make_result(answer_usage, &asked, out, err);
    notes_free(&asked.comparison.causes);
    free_plan(asked.plan);
    usage_free(&asked.usage);
    return status;
}

trainfit_status trainfit_report(const char *const *paths, const trainfit_options *options,
                                trainfit_result **out, trainfit_error *err)
{
    if (!out)
        return refuse(err, "the place for the result is NULL");
    return usage_result((usage_source){.paths = paths, .options = options}, out, err);
}

trainfit_status trainfit_monitor_check(const trainfit_options *options, trainfit_error *err)
{
    job j;
    TRY(take_options(options, FOR_RUN, &j, err));
    struct stat info;
    if (stat(j.plan, &info) == 0 && S_ISFIFO(info.st_mode))
        return refuse(err, "--plan %s: a pipe cannot be read twice; save the plan to a file",
                      j.plan);
    if (descriptor_named(j.record) == STDOUT_FILENO)
        return refuse(err, "--record %s: standard output is the command's; name a file or a pipe",
                      j.record);
    locale_t callers = enter_c_locale();
    forecast *f = NULL;
    trainfit_status status = check_outputs(&j, NULL, err);
    if (status == TRAINFIT_OK)
        status = read_plan(&j, &f, err);
    free_plan(f);
    leave_c_locale(callers);
    return status;
}

trainfit_status trainfit_monitor_command(const trainfit_options *options, int64_t launcher,
                                         const char *const *command, trainfit_monitor **out,
                                         trainfit_error *err)
{
    if (!out)
        return refuse(err, "the place for the monitor is NULL");
    *out = NULL;
    job j;
    TRY(take_options(options, FOR_RUN, &j, err));
    locale_t callers = enter_c_locale();
    forecast *f = NULL;
    trainfit_status status = check_outputs(&j, NULL, err);
    if (status == TRAINFIT_OK)
        status = read_plan(&j, &f, err);
    if (status == TRAINFIT_OK)
        status = monitor_start(&j, launcher, command, out, err);
    if (status == TRAINFIT_OK)
        (*out)->plan = f;
    else
        free_plan(f);
    leave_c_locale(callers);
    return status;
}

trainfit_status trainfit_monitor_start(const trainfit_options *options, trainfit_monitor **out,
                                       trainfit_error *err)
{
    return trainfit_monitor_command(options, 0, NULL, out, err);
}

void trainfit_monitor_exited(trainfit_monitor *monitor, int exit_code, double cpu_seconds,
                             int64_t peak_memory_bytes)
{
    if (monitor)
        monitor_exited(monitor, exit_code, cpu_seconds, (double)peak_memory_bytes);
}

trainfit_status trainfit_monitor_stop(trainfit_monitor *monitor, trainfit_result **out,
                                      trainfit_error *err)
{
    if (out)
        *out = NULL;
    if (!monitor)
        return out ? refuse(err, "the monitor is NULL") : TRAINFIT_OK;
    return usage_result((usage_source){.monitor = monitor, .options = &monitor->options}, out, err);
}

trainfit_status trainfit_region_begin(trainfit_monitor *monitor, const char *name,
                                      trainfit_region **out, trainfit_error *err)
{
    if (out)
        *out = NULL;
    if (!monitor || !name || !*name || !out)
        return refuse(err, "a region needs a monitor, a name and a place to be stored");
    locale_t callers = enter_c_locale();
    trainfit_status status = region_begin(monitor, name, out, err);
    leave_c_locale(callers);
    return status;
}

trainfit_status trainfit_region_end(trainfit_region *region, trainfit_result **out,
                                    trainfit_error *err)
{
    if (out)
        *out = NULL;
    if (!region)
        return refuse(err, "the region is NULL");
    return usage_result((usage_source){.region = region, .options = &region->monitor->options}, out,
                        err);
}
