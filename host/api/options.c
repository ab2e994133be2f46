/* The public options handle. */
#include <stdlib.h>

#include "host/local/local.h"
#include "host/system/c_locale.h"
#include "spec/option_table.h"

trainfit_status trainfit_options_new(const char *command, trainfit_options **out,
                                     trainfit_error *err)
{
    if (!out)
        return refuse(err, "the place for the options is NULL");
    *out = NULL;
    if (!command_named(command))
        return unknown_command(err);
    struct {
        job job; /* first, so that freeing it frees both */
        atomic_bool interrupted;
    } *made = malloc(sizeof *made);
    if (!made)
        return out_of_memory(err);
    *out = &made->job;
    locale_t callers = enter_c_locale();
    job_init(*out, command_named(command), &local_host);
    leave_c_locale(callers);
    atomic_init(&made->interrupted, false);
    made->job.interrupted = &made->interrupted;
    return TRAINFIT_OK;
}

trainfit_status trainfit_options_set(trainfit_options *options, const char *key, const char *value,
                                     trainfit_error *err)
{
    if (!options || !key)
        return refuse(err, "trainfit_options_set needs options and a key, not NULL");
    locale_t callers = enter_c_locale();
    trainfit_status status = job_set(options, key, value, err);
    leave_c_locale(callers);
    return status;
}

void trainfit_options_interrupt(trainfit_options *options)
{
    if (options)
        atomic_store(options->interrupted, true);
}

void trainfit_options_free(trainfit_options *options)
{
    free(options);
}

bool trainfit_option_takes_value(const char *key)
{
    locale_t callers = enter_c_locale();
    const option *o = option_spelt(key ? key : "");
    leave_c_locale(callers);
    return o && o->type != OPTION_SWITCH;
}
