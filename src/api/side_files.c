#include "api/side_files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "job/option_table.h"
#include "report/page/page.h"
#include "report/trace_events.h"

static trainfit_status take_path(job *j, const char *name, char *value, char taken[OPTION_TEXT],
                                 trainfit_error *err)
{
    copy_string(taken, OPTION_TEXT, value);
    *value = '\0';
    j->origins[option_named(name) - option_table] = FROM_DEFAULT;
    return *taken ? check_writable(taken, err) : TRAINFIT_OK;
}

static bool same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return *a && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

trainfit_status spare_input(const side_files *files, const char *input, trainfit_error *err)
{
    if (!input || !(same_file(files->html, input) || same_file(files->trace_events, input)))
        return TRAINFIT_OK;
    return refuse(err, "--%s would write over %s, which this command reads; name another file",
                  same_file(files->html, input) ? "html" : "trace-events", input);
}

trainfit_status take_side_files(job *j, side_files *out, trainfit_error *err)
{
    if (*j->html && strcmp(j->html, j->trace_events) == 0)
        return refuse(err, "--html and --trace-events both name %s; give each a file", j->html);
    TRY(take_path(j, "html", j->html, out->html, err));
    TRY(take_path(j, "trace-events", j->trace_events, out->trace_events, err));
    const char *const inputs[] = {j->plan, j->profile, j->prices, j->deepspeed, j->accelerate};
    for (size_t i = 0; i < COUNT(inputs); i++)
        TRY(spare_input(out, inputs[i], err));
    return TRAINFIT_OK;
}

/* Frees the text, and saves it first if `made` says that it is whole. */
static trainfit_status save_written(trainfit_status made, text_writer *w, const char *path,
                                    trainfit_error *err)
{
    if (made == TRAINFIT_OK)
        made = w->failed ? out_of_memory(err) : save_file(path, w->text, err);
    free(w->text);
    return made;
}

trainfit_status save_plan_files(const side_files *files, plan *p, const job *given,
                                trainfit_error *err)
{
    text_writer events = {0};
    text_writer page = {0};
    if (*files->trace_events)
        TRY(save_written(write_trace_events(p, &events, err), &events, files->trace_events, err));
    if (*files->html)
        TRY(save_written(write_plan_page(p, given, &page, err), &page, files->html, err));
    return TRAINFIT_OK;
}

trainfit_status save_fit_page(const side_files *files, const fit_search *f, trainfit_error *err)
{
    text_writer page = {0};
    if (!*files->html)
        return TRAINFIT_OK;
    return save_written(write_fit_page(f, &page, err), &page, files->html, err);
}

trainfit_status save_record_page(const side_files *files, const usage *u, const job *prices,
                                 const comparison *c, trainfit_error *err)
{
    text_writer page = {0};
    if (!*files->html)
        return TRAINFIT_OK;
    write_record_page(u, prices, c, &page);
    return save_written(TRAINFIT_OK, &page, files->html, err);
}
