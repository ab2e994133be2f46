#include "host/device/survey.h"

#include <stdlib.h>
#include <string.h>

#include "host/device/discovery.h"
#include "host/system/clock.h"

trainfit_status survey_open(const job *options, bool only_selected, survey **out,
                            trainfit_error *err)
{
    survey *s = *out = calloc(1, sizeof *s);
    if (!s)
        return out_of_memory(err);
    s->options = *options;
    TRY(catalogue_load(&s->catalogue, err));
    TRY(machine_open(&s->machine, &s->catalogue, err));
    TRY(machine_select(&s->machine, options->device, &s->selected, err));
    s->shown = only_selected ? s->selected : s->machine.devices;
    s->count = only_selected ? 1 : s->machine.count;
    s->logs = malloc((size_t)s->count * sizeof *s->logs);
    if (!s->logs)
        return out_of_memory(err);
    for (int32_t i = 0; i < s->count; i++)
        for (level which = 0; which < LEVELS; which++)
            for (int age = 0; age < HISTORY; age++)
                s->logs[i].history[which][age] = NAN;
    return TRAINFIT_OK;
}

void survey_close(survey *s)
{
    if (!s)
        return;
    free(s->logs);
    machine_close(&s->machine);
    catalogue_free(&s->catalogue);
    free(s);
}

void survey_read(survey *s)
{
    double interval = isnan(s->options.interval) ? 1 : s->options.interval;
    sleep_for(s->due - clock_seconds(CLOCK_MONOTONIC));
    s->due = clock_seconds(CLOCK_MONOTONIC) + interval;
    s->time = clock_seconds(CLOCK_REALTIME);
    for (int32_t i = 0; i < s->count; i++) {
        device_log *log = &s->logs[i];
        log->now = snapshot_device(&s->shown[i]);
        for (level which = 0; which < LEVELS; which++) {
            double *history = log->history[which];
            memmove(history, history + 1, (HISTORY - 1) * sizeof *history);
            history[HISTORY - 1] = log->now.level[which];
        }
    }
}
