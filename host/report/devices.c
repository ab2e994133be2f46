#include <stdio.h>

#include "base/units.h"
#include "host/report/report.h"
#include "spec/option_table.h"

static list_item precision_for(const survey *s, const device *d)
{
    list_item chosen = job_choice(&s->options, precision);
    if (s->options.precision == PRECISION_AUTO)
        snprintf(chosen.text, sizeof chosen.text, "%s", recommended_precision(d));
    return chosen;
}

void devices_json(const survey *s, json_writer *json)
{
    json_place root = json_begin(json, "trainfit-devices");
    put_real(root, "time_seconds", s->time);
    put_string(root, "selected", s->selected->label);
    json_place list = put_list(root, "devices");
    for (int32_t i = 0; i < s->count; i++) {
        const device *d = &s->shown[i];
        const reading *r = &s->logs[i].now;
        json_place in = put_object(list, NULL);
        put_string(in, "device", d->label);
        put_string(in, "type", device_type_name(d->type));
        put_text(in, "name", d->name);
        put_text(in, "uuid", d->uuid);
        put_string(in, "gpu", d->gpu ? d->gpu->id : NULL);
        put_count(in, "total_bytes", r->total_bytes);
        put_count(in, "free_bytes", r->free_bytes);
        put_count(in, "used_bytes", r->level[MEMORY]);
        put_real(in, "utilization_percent", r->level[UTILIZATION]);
        put_real(in, "temperature_c", r->level[TEMPERATURE]);
        put_real(in, "power_watts", r->level[POWER]);
        put_string(in, "precision", precision_for(s, d).text);
        put_count(in, "cores", d->type == DEVICE_CPU ? d->cores : NAN);
    }
    put_all_notes(root, &s->machine.notes);
}

static void write_device(text_writer *w, const survey *s, const device *d, const reading *r)
{
    enum { INDENT = 10 };
    write_text(w, "%s" BOLD "%-8s" PLAIN, d == s->selected ? "* " : "  ", d->label);
    char about[160] = "";
    if (d->type != DEVICE_CPU)
        snprintf(about, sizeof about, " (%s)", d->gpu ? d->gpu->id : "not in the catalogue");
    else if (!isnan(d->cores))
        snprintf(about, sizeof about, ", %.0f core%s", d->cores, d->cores == 1 ? "" : "s");
    write_wrapped(w, INDENT, "%s%s", *d->name ? d->name : "unnamed", about);

    write_text(w, "%*s%s of %s GiB free; use %s", INDENT, "",
               level_label(MEMORY, r->free_bytes).text, level_label(MEMORY, r->total_bytes).text,
               precision_for(s, d).text);
    static const struct {
        level which;
        const char *unit;
    } extras[] = {{UTILIZATION, "% busy"}, {POWER, " W"}, {TEMPERATURE, " C"}};
    for (size_t i = 0; i < COUNT(extras); i++)
        if (!isnan(r->level[extras[i].which]))
            write_text(w, "; %s%s", level_label(extras[i].which, r->level[extras[i].which]).text,
                       extras[i].unit);
    write_text(w, "%s\n", r->lost ? "; " RED "not answering" PLAIN : "");
}

void devices_text(const survey *s, text_writer *text)
{
    for (int32_t i = 0; i < s->count; i++)
        write_device(text, s, &s->shown[i], &s->logs[i].now);
    write_all_notes(text, &s->machine.notes);
}

label level_label(level which, double value)
{
    label result = {"?"};
    if (which == MEMORY && fabs(value) < 0x1p62)
        return gib_label((int64_t)value);
    if (!isnan(value))
        snprintf(result.text, sizeof result.text, fabs(value) < 1e9 ? "%.0f" : "%.1e", value);
    return result;
}
