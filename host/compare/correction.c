#include "host/compare/correction.h"

#include <string.h>

#include "base/strings.h"
#include "base/units.h"
#include "hardware/profile.h"
#include "host/compare/evidence.h"
#include "host/files/file_writer.h"
#include "host/local/local.h"
#include "host/timer/profile_store.h"

#define decline(path, err, format, ...)                                                            \
    refuse((err), "%s is not corrected: " format, (path), __VA_ARGS__)

/* A factor holds only for the rates that the prediction came from. */
static trainfit_status check_profile(const forecast *f, const profile *p, const char *path,
                                     trainfit_error *err)
{
    if (strcmp(profiled_name(p), f->gpu) != 0)
        return decline(path, err,
                       "it is a profile of %s, and the plan is for %s; name another file",
                       profiled_name(p), f->gpu);
    if (is_calibrated(p) != f->calibrated)
        return decline(path, err, "the plan did not come from its rates; plan with --profile %s",
                       path);
    return TRAINFIT_OK;
}

trainfit_status check_correctable(const forecast *f, const char *path, trainfit_error *err)
{
    if (isnan(f->step_seconds.value) || !*f->gpu)
        return decline(path, err, "the plan has no step time; %s",
                       "plan with --gpu, or with a profile from 'trainfit calibrate'");
    TRY(check_writable(path, PROFILE_FILE, err));
    if (replaces_content(path)) {
        profile p = {0};
        trainfit_status status = profile_read(&local_host, path, &p, err);
        if (status == TRAINFIT_OK)
            status = check_profile(f, &p, path, err);
        profile_free(&p);
        TRY(status);
    } else if (f->calibrated) {
        return decline(path, err, "it does not exist, and the plan came from a calibration; %s",
                       "name that profile");
    }
    return TRAINFIT_OK;
}

static trainfit_status check_run(const forecast *f, const usage *u, const evidence *e,
                                 const char *path, trainfit_error *err)
{
    if (has_failed(u))
        return decline(path, err, "the run %s; use one that ended well",
                       fabs(exit_code_of(u)) > 0 ? "failed" : "is incomplete");
    const char *used = e->other_model;
    if (f->on_cpu)
        used = e->holds_gpu ? "a GPU" : NULL;
    else if (e->gpus == 0)
        used = "no GPU that could be seen";
    if (used)
        return decline(path, err, "it is for %s, and the run was on %s", f->gpu, used);
    return TRAINFIT_OK;
}

trainfit_status correct_profile(const forecast *f, usage *u, const char *path, comparison *c,
                                trainfit_error *err)
{
    evidence e = gather_evidence(u, f->gpu);
    TRY(check_run(f, u, &e, path, err));
    TRY(check_correctable(f, path, err));
    double measured = c->rows[COMPARED_STEP].measured;
    double uncorrected = f->step_seconds.value / f->correction;
    if (isnan(measured))
        return decline(path, err, "no step was measured; %s",
                       "give --step-seconds, or mark regions named step");
    step_correction found = {.factor = measured / uncorrected};
    if (!(found.factor <= MOST_CORRECTION && found.factor >= 1.0 / MOST_CORRECTION))
        return decline(path, err, "a step of %s is too far from the planned %s to be the same job",
                       duration_label(measured).text, duration_label(uncorrected).text);
    copy_string(found.job, sizeof found.job, f->job);
    TRY(profile_correct(path, f->gpu, &found, err));

    c->correction = found.factor;
    copy_string(c->profile, sizeof c->profile, path);
    make_printable(c->profile);
    if (!f->on_cpu && (e.gpus_idle || e.shared || (e.gpus != f->gpus && !lacks_ranks(u))))
        add_note(&u->notes, NOTE_WARNING, "time_correction",
                 "The correction may not hold for other runs: this one %s.",
                 e.gpus_idle ? "left no sign on a GPU"
                 : e.shared  ? "shared its GPU"
                             : "used another number of GPUs than its plan");
    return TRAINFIT_OK;
}
