#include "base/strings.h"
#include "host/report/report.h"

static void put_row(json_place in, quantity which, const compared *row)
{
    void (*put)(json_place, const char *, double) = which == COMPARED_MEMORY ? put_count : put_real;
    put(in, "predicted", row->predicted);
    put(in, "measured", row->measured);
    put_real(in, "relative_error", relative_error(row));
    put(in, "expected_low", row->low);
    put(in, "expected_high", row->high);
    if (is_compared(row))
        put_bool(in, "agrees", agrees(row));
    else
        put_null(in, "agrees");
}

void put_comparison(json_place in, const comparison *c)
{
    static const char *const keys[QUANTITIES] = {"memory_bytes", "power_watts", "energy_joules",
                                                 "duration_seconds", "step_seconds"};
    static const char *const sources[] = {NULL, "given", "regions", "busy_part", "whole_run"};
    put_text(in, "job", c->job);
    put_text(in, "gpu", c->gpu);
    for (quantity which = 0; which < QUANTITIES; which++)
        put_row(put_object(in, keys[which]), which, &c->rows[which]);
    put_string(in, "step_source", sources[c->step_from]);
    put_notes(in, "causes", &c->causes, NOTE_LINE);
    put_real(in, "correction", c->correction);
    put_text(in, "profile", c->profile);
}

label quantity_label(quantity which, double value)
{
    label text = {"?"};
    if (!isfinite(value))
        return text;
    if (which == COMPARED_MEMORY)
        return bytes_label((int64_t)fmin(value, 0x1p62));
    if (which != COMPARED_POWER)
        return which == COMPARED_ENERGY ? energy_label(value) : duration_label(value);
    snprintf(text.text, sizeof text.text, "%.0f W", value);
    return text;
}

static void write_row(text_writer *w, quantity which, const compared *row)
{
    double error = round(100 * relative_error(row)) / 100 + 0.0; /* which is never -0 */
    write_text(w, "%*s%-12s%14s%14s", MARGIN, "", quantity_name(which),
               quantity_label(which, row->predicted).text,
               quantity_label(which, row->measured).text);
    if (!isnan(error))
        write_text(w, error < 99 ? " %+8.0f%%" : " %8.0fx", error < 99 ? 100 * error : error + 1);
    if (is_compared(row))
        write_text(w, "%*s%s" PLAIN, isnan(error) ? 12 : 2, "",
                   agrees(row) ? GREEN "agrees" : YELLOW "differs");
    write_text(w, "\n");
}

void comparison_text(const comparison *c, text_writer *w)
{
    write_heading(w, "Plan");
    write_wrapped(w, MARGIN, "%s%s%s", c->job, *c->gpu ? ", on " : "", c->gpu);
    write_text(w, BOLD "%*s%14s%14s%10s" PLAIN "\n", MARGIN + 12, "", "predicted", "measured",
               "error");
    for (quantity which = 0; which < QUANTITIES; which++)
        write_row(w, which, &c->rows[which]);
    write_notes(w, &c->causes, NOTE_WARNING, "Why", BOLD);
    if (*c->profile) {
        write_heading(w, "Saved");
        write_wrapped(w, MARGIN, "a factor of %.3g on time; plan with --profile %s", c->correction,
                      c->profile);
    }
}
