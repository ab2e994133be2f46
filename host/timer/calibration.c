#include "host/timer/calibration.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/random.h"
#include "host/files/file.h"
#include "host/system/c_locale.h"
#include "host/system/clock.h"
#include "host/timer/timer.h"
#include "spec/option_table.h"

static trainfit_status called(const char *name, int returned, trainfit_error *err)
{
    return returned
               ? fail_with(err, TRAINFIT_STOPPED, "the trainer's %s returned %d", name, returned)
               : TRAINFIT_OK;
}

static trainfit_status check_request(const job *j, trainfit_error *err)
{
    if (!j->samples || !j->steps || !job_given(j, batch))
        return refuse(err, "calibrating a model needs --samples (the data's size), --batch and "
                           "--steps");
    if (j->steps > MOST_REPEATS)
        return refuse(err, "--steps is over the limit of 1,000,000; give the run's length as "
                           "--total-steps");
    return TRAINFIT_OK;
}

static trainfit_status run_steps(const trainfit_trainer *trainer, trainfit_timer *timer,
                                 int64_t *items, calibration *c, trainfit_error *err)
{
    const job *j = &c->options;
    uint64_t state = (uint64_t)j->seed;
    for (int64_t step = 0; step < j->steps; step++) {
        for (int64_t i = 0; i < j->batch; i++)
            items[i] = (int64_t)(next_random(&state) % (uint64_t)j->samples);
        if (!timer_begin(timer))
            break;
        TRY(called("train", trainer->train(trainer->context, items, j->batch, &c->last_loss), err));
        timer_end(timer);
    }
    return TRAINFIT_OK;
}

static trainfit_status time_steps(const trainfit_trainer *trainer, calibration *c,
                                  trainfit_error *err)
{
    job *j = &c->options;
    j->warmup = j->steps == 1 ? 0 : min64(ceil_div(j->steps, 5), j->warmup);
    j->warmup_seconds = 0; /* the count of steps is the caller's */
    j->repeat = j->steps - j->warmup;
    int64_t *items = calloc((size_t)j->batch, sizeof *items);
    if (!items)
        return out_of_memory(err);

    trainfit_timer *timer = NULL;
    locale_t callers = enter_c_locale();
    trainfit_status status = timer_open(j, trainer->stream, &timer, err);
    leave_c_locale(callers);
    if (status == TRAINFIT_OK) {
        status = run_steps(trainer, timer, items, c, err);
        callers = enter_c_locale();
        trainfit_status closed = timer_close(timer, status == TRAINFIT_OK ? &c->steps : NULL, err);
        leave_c_locale(callers);
        status = status == TRAINFIT_OK ? closed : status;
    }
    free(items);
    return status;
}

static trainfit_status time_validation(const trainfit_trainer *trainer, calibration *c,
                                       trainfit_error *err)
{
    stopwatch s = {0};
    trainfit_status status =
        c->steps.by_events ? stopwatch_join_cuda(&s, trainer->stream, err) : TRAINFIT_OK;
    if (status == TRAINFIT_OK)
        status = stopwatch_start(&s, err);
    if (status == TRAINFIT_OK)
        status = called("validate", trainer->validate(trainer->context), err);
    if (status == TRAINFIT_OK)
        status = stopwatch_stop(&s, &c->validation_seconds, err);
    stopwatch_close(&s);
    return status;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    remove(path);
    return 0;
}

static trainfit_status save_in(const char *folder, const trainfit_trainer *trainer, calibration *c,
                               trainfit_error *err)
{
    char path[2 * OPTION_TEXT];
    struct stat info;
    snprintf(path, sizeof path, "%s/checkpoint", folder);
    double start = clock_seconds(CLOCK_MONOTONIC);
    TRY(called("save_checkpoint", trainer->save_checkpoint(trainer->context, path), err));
    c->checkpoint_seconds = clock_seconds(CLOCK_MONOTONIC) - start;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return refuse(err, "the trainer's save_checkpoint wrote no file at the path it was given");
    c->checkpoint_bytes = (double)info.st_size;
    return TRAINFIT_OK;
}

static trainfit_status read_memory(const trainfit_trainer *trainer, calibration *c,
                                   trainfit_error *err)
{
    int64_t bytes[3] = {0};
    TRY(called("gpu_memory", trainer->gpu_memory(trainer->context, &bytes[0], &bytes[1], &bytes[2]),
               err));
    c->allocated_bytes = (double)bytes[0];
    c->reserved_bytes = (double)bytes[1];
    c->peak_allocated_bytes = (double)bytes[2];
    return TRAINFIT_OK;
}

static trainfit_status try_out(const trainfit_trainer *trainer, const char *folder, calibration *c,
                               trainfit_error *err)
{
    TRY(time_steps(trainer, c, err));
    if (trainer->validate)
        TRY(time_validation(trainer, c, err));
    if (trainer->gpu_memory)
        TRY(read_memory(trainer, c, err));
    return trainer->save_checkpoint ? save_in(folder, trainer, c, err) : TRAINFIT_OK;
}

static trainfit_status try_and_restore(const trainfit_trainer *trainer, const char *folder,
                                       calibration *c, trainfit_error *err)
{
    if (trainer->keep_state)
        TRY(called("keep_state", trainer->keep_state(trainer->context), err));
    trainfit_status status = try_out(trainer, folder, c, err);
    /* A model that was not put back matters more than whatever failed before. */
    if (trainer->restore_state)
        TRY(called("restore_state", trainer->restore_state(trainer->context), err));
    return status;
}

static void project(calibration *c)
{
    const job *j = &c->options;
    notes *said = &c->steps.notes;
    double steps = j->total_steps ? (double)j->total_steps : NAN;
    c->train_flops = 3 * j->flops_per_item * (double)j->batch * steps;
    c->total_seconds = c->steps.summary.mean * steps;
    c->total_joules = c->steps.call_joules * steps;
    if (j->total_steps)
        add_note(said, NOTE_ASSUMPTION, "run_model",
                 "The run is its steps alone, with no validation or checkpoints, and backward "
                 "takes twice the forward pass's FLOPs.");
    if (!j->warmup)
        add_note(said, NOTE_WARNING, "short_run",
                 "One step is mostly start-up cost; run ten or more.");
    if (!isfinite(c->last_loss))
        add_note(said, NOTE_WARNING, "diverged", "The last loss is not a finite number.");
}

trainfit_status calibrate_model(const trainfit_trainer *trainer, const job *options,
                                calibration *out, trainfit_error *err)
{
    TRY(check_request(options, err));
    out->options = *options;
    out->last_loss = out->validation_seconds = out->checkpoint_seconds = NAN;
    out->checkpoint_bytes = out->allocated_bytes = out->reserved_bytes = NAN;
    out->peak_allocated_bytes = NAN;

    /* Made first, so that a bad folder costs no steps. */
    const char *parent = *options->checkpoint_dir ? options->checkpoint_dir : getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char folder[OPTION_TEXT + 32];
    snprintf(folder, sizeof folder, "%s/trainfit-XXXXXX", parent);
    if (trainer->save_checkpoint && !mkdtemp(folder))
        return file_fault(parent, errno, err);
    trainfit_status status = try_and_restore(trainer, folder, out, err);
    if (trainer->save_checkpoint)
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    TRY(status);
    project(out);
    return out->steps.notes.lost ? out_of_memory(err) : TRAINFIT_OK;
}
