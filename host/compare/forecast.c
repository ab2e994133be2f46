#include "host/compare/forecast.h"

#include <string.h>

#include "base/strings.h"
#include "formats/keys.h"
#include "host/files/file.h"

static const char what[] = "a plan; give what 'trainfit plan --json' or 'fit --json' printed";

static double figure_key(key_reader *r, const char *key)
{
    double value = key_value(r, key) ? real_key(r, key, 1e30, NAN) : NAN;
    return value > 1e-30 ? value : NAN; /* so that no quotient of two overflows */
}

static prediction prediction_key(key_reader *r, const char *key)
{
    char low[40];
    char high[40];
    snprintf(low, sizeof low, "%s_low", key);
    snprintf(high, sizeof high, "%s_high", key);
    prediction p = {.value = figure_key(r, key)};
    p.low = figure_key(r, low);
    p.high = figure_key(r, high);
    return p;
}

static void read_job(key_reader *r, forecast *f)
{
    static const char *const counts[] = {"batch", "seq", "grad_accum", "gpus"};
    static const char *const words[] = {"method", "precision"};
    for (size_t i = 0; i < COUNT(words); i++)
        if (key_value(r, words[i]))
            append_item(f->job, sizeof f->job, ", ", string_key(r, words[i], ""));
    for (size_t i = 0; i < COUNT(counts); i++) {
        char item[48];
        double count = figure_key(r, counts[i]);
        snprintf(item, sizeof item, "%s %.0f", counts[i], count);
        if (count > 1 || (i == 0 && count == 1))
            append_item(f->job, sizeof f->job, ", ", item);
    }
    make_printable(f->job);
    f->gpus = fmax(1, figure_key(r, "gpus"));
    f->steps = figure_key(r, "steps");
    f->expandable = strcmp(string_key(r, "allocator", ""), "expandable") == 0;
    f->calibrated = key_value(r, "profile") != NULL;
}

static void read_model(key_reader *r, forecast *f)
{
    text_key(r, "name", f->job, sizeof f->job / 2);
}

static void read_memory(key_reader *r, forecast *f)
{
    require_keys(r, "peak_device_bytes");
    f->device_bytes = figure_key(r, "peak_device_bytes");
    f->cached_bytes = figure_key(r, "peak_reserved_bytes");
    f->cached_bytes -= figure_key(r, "peak_allocated_bytes");
}

static void read_speed(key_reader *r, forecast *f)
{
    f->step_seconds = prediction_key(r, "step_seconds");
    f->total_seconds = prediction_key(r, "total_seconds");
    f->joules = figure_key(r, "energy_joules");
    f->watts = figure_key(r, "power_watts");
    if (isnan(f->watts))
        f->watts = f->joules / f->total_seconds.value / f->gpus;
    f->calibrated = flag_key(r, "calibrated", f->calibrated);
    f->correction = key_value(r, "correction") ? positive_key(r, "correction") : 1;
}

static void read_fit(key_reader *r, forecast *f)
{
    text_key(r, "gpu", f->gpu, sizeof f->gpu);
    f->on_cpu = strcmp(f->gpu, "cpu") == 0;
    f->short_of_memory = position_in("tight|does_not_fit", string_key(r, "verdict", "")) >= 0;
}

static trainfit_status read_plan(key_reader *root, forecast *f)
{
    static const struct {
        const char *key;
        void (*read)(key_reader *, forecast *);
    } sections[] = {{"model", read_model},
                    {"job", read_job},
                    {"memory", read_memory},
                    {"speed", read_speed},
                    {"fit", read_fit}};
    check_format(root, "trainfit-plan", what);
    for (size_t i = 0; i < COUNT(sections); i++) {
        key_reader r = object_reader(root, sections[i].key);
        TRY(r.status);
        sections[i].read(&r, f);
        TRY(r.status);
    }
    notes_key(root, "not_modelled", NOTE_NOT_MODELLED, &f->notes);
    return root->status;
}

static trainfit_status read_first_candidate(key_reader *root, forecast *f)
{
    check_format(root, "trainfit-fit", what);
    TRY(root->status);
    size_t count = list_key(root, "candidates", 0, TREE_VALUES);
    TRY(root->status);
    if (count == 0)
        return refuse(root->err, "%s: fit found nothing, so this holds no plan", root->source);
    add_note(&f->notes, NOTE_ASSUMPTION, "plan_from_fit",
             "The plan is the first of the %zu that fit gave in %s.", count, root->source);
    key_reader first = item_reader(root, "candidates", 0);
    key_reader plan = object_reader(&first, "plan");
    TRY(plan.status);
    return read_plan(&plan, f);
}

trainfit_status forecast_read(const char *path, forecast *out, trainfit_error *err)
{
    json_tree tree = {0};
    trainfit_error fault;
    trainfit_status status = read_json_file(path, &tree, &fault);
    if (status != TRAINFIT_OK)
        return fail_with(err, status, "--plan %s (it takes what 'trainfit plan --json' prints)",
                         fault.message);
    key_reader r = {.object = tree.root, .source = path, .err = err};
    const char *format = json_text(key_value(&r, "format"));
    status = format && strcmp(format, "trainfit-fit") == 0 ? read_first_candidate(&r, out)
                                                           : read_plan(&r, out);
    json_free(&tree);
    return status == TRAINFIT_OK && out->notes.lost ? out_of_memory(err) : status;
}
