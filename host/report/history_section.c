/* Power, memory and utilization over time: all GPUs together, above the regions, and then each. */
#include <stdio.h>
#include <string.h>

#include "host/report/record_parts.h"
#include "host/report/report.h"
#include "report/page/chart.h"

enum { GPU_COLORS = 8, TIME_STEPS = 6 };

static const struct {
    level level;
    const char *title, *unit;
    quantity compared; /* QUANTITIES if plans say nothing of it */
} charts[] = {{POWER, "Power", "watts", COMPARED_POWER},
              {MEMORY, "Memory", NULL, COMPARED_MEMORY},
              {UTILIZATION, "Utilization", "% busy", QUANTITIES}};

gpu_title title_of_gpu(const usage *u, int32_t index)
{
    const gpu_identity *g = &u->gpus[index];
    bool one_host = true;
    for (int32_t i = 1; i < u->run_count; i++)
        one_host &= strcmp(u->runs[i].host, u->runs->host) == 0;
    gpu_title title;
    snprintf(title.text, sizeof title.text, "%.15s%s%.*s", g->label, one_host ? "" : " on ",
             HOST_NAME, one_host ? "" : g->host);
    return title;
}

static double highest_in(const history_track *track)
{
    double highest = NAN;
    for (int i = 0; i < HISTORY_SLOTS; i++)
        highest = fmax(highest, track->slots[i].peak);
    return highest;
}

static double highest_of_gpus(const history *h, level which)
{
    double highest = NAN;
    for (int32_t i = 0; i < h->gpu_count; i++)
        highest = fmax(highest, highest_in(gpu_track(h, i, which)));
    return highest;
}

static axis axis_for(size_t chart, double highest, int steps)
{
    if (charts[chart].level == MEMORY)
        return bytes_axis(highest, steps);
    return plain_axis(charts[chart].level == UTILIZATION ? 100 : highest, steps,
                      charts[chart].unit);
}

static void write_track(text_writer *w, const history *h, const history_track *track,
                        const char *style, const axis *y, bool peaks, series_shape shape)
{
    double values[HISTORY_SLOTS];
    for (int i = 0; i < HISTORY_SLOTS; i++)
        values[i] = peaks ? track->slots[i].peak : slot_mean(&track->slots[i]);
    write_series(w, style, shape, y, values, history_length(h));
}

static void write_mean_under_peaks(text_writer *w, const history *h, const history_track *track,
                                   const axis *y)
{
    write_track(w, h, track, "accent peaks", y, true, AS_AREA);
    write_track(w, h, track, "accent", y, false, AS_LINE);
}

static void write_times(text_writer *w, const history *h, int steps)
{
    axis x = time_axis(history_length(h) * h->slot_seconds, steps);
    write_time_ticks(w, &x);
}

static void write_mean_and_peak_keys(text_writer *w)
{
    write_text(w, "<ul class=legend>");
    write_key(w, "accent stroke", "mean", "");
    write_key(w, "accent peaks", "peak", "");
    write_text(w, "</ul>");
}

static void write_gpu_keys(text_writer *w, const usage *u)
{
    if (u->tally.count == 1)
        write_mean_and_peak_keys(w);
    if (u->tally.count <= 1 || u->tally.count > GPU_COLORS)
        return;
    write_text(w, "<ul class=legend>");
    for (int32_t i = 0; i < u->tally.count; i++) {
        char style[32];
        snprintf(style, sizeof style, "stroke gpu%d", i);
        write_key(w, style, title_of_gpu(u, i).text, "");
    }
    write_text(w, "</ul>");
}

static void write_together(text_writer *w, const history *h, size_t chart, const comparison *c)
{
    level which = charts[chart].level;
    quantity compared_as = charts[chart].compared;
    double highest = highest_of_gpus(h, which);
    write_element(w, "h3", "%s", charts[chart].title);
    if (isnan(highest)) {
        write_element(w, "p class=note", "No GPU gave this reading.");
        return;
    }
    /* A CPU's plan says nothing of these. */
    bool planned = c && compared_as != QUANTITIES && strcmp(c->gpu, "cpu") != 0;
    double predicted = planned ? c->rows[compared_as].predicted : NAN;
    axis y = axis_for(chart, fmax(highest, predicted * 1.05), 4);
    begin_plot(w, "wide", &y, history_length(h), charts[chart].title);
    for (int32_t i = 0; i < h->gpu_count && h->gpu_count > 1; i++) {
        char style[32] = "accent crowd";
        if (h->gpu_count <= GPU_COLORS)
            snprintf(style, sizeof style, "gpu%d", i);
        write_track(w, h, gpu_track(h, i, which), style, &y, which == MEMORY, AS_LINE);
    }
    if (h->gpu_count == 1)
        write_mean_under_peaks(w, h, gpu_track(h, 0, which), &y);
    end_shapes(w);
    if (!isnan(predicted)) {
        char name[64];
        snprintf(name, sizeof name, "predicted %s", quantity_label(compared_as, predicted).text);
        write_rule(w, "planned", &y, predicted, name);
    }
    end_plot(w);
    write_times(w, h, TIME_STEPS);
}

static void write_lanes(text_writer *w, const usage *u)
{
    const double least_height = 0.35; /* so that a moment in a long run can be seen */
    const history *h = u->history;
    write_text(w, "<h3>Regions</h3><div class=lanes>");
    for (int name = 0; name < u->region_count; name++) {
        double covered[HISTORY_SLOTS];
        for (int i = 0; i < HISTORY_SLOTS; i++) {
            const history_slot *slot = &region_track(h, name)->slots[i];
            covered[i] = isnan(slot->peak) ? NAN : fmax(least_height, slot->span / h->slot_seconds);
        }
        write_element(w, "p", "%s", u->regions[name].name);
        write_text(w, "<svg viewBox=\"0 0 %d %d\" preserveAspectRatio=none aria-hidden=true>",
                   history_length(h), CHART_HEIGHT);
        write_series(w, "region", AS_AREA, &(axis){.top = 1}, covered, history_length(h));
        end_shapes(w);
    }
    write_text(w, "</div>");
    write_times(w, h, TIME_STEPS);
}

static void write_host(text_writer *w, const history *h, int which)
{
    const char *title = which == HOST_CORES ? "CPU" : "Host memory";
    double highest = highest_in(host_track(h, which));
    if (isnan(highest))
        return;
    int steps = h->gpu_count ? 3 : 4;
    axis y = which == HOST_CORES ? plain_axis(fmax(1, highest), steps, "cores")
                                 : bytes_axis(highest, steps);
    write_element(w, "h3", "%s", title);
    begin_plot(w, h->gpu_count ? "small" : "wide", &y, history_length(h), title);
    write_track(w, h, host_track(h, which), "other", &y, false, AS_LINE);
    write_track(w, h, host_track(h, which), "other peaks", &y, false, AS_AREA);
    end_shapes(w);
    end_plot(w);
    write_times(w, h, TIME_STEPS);
}

static void write_each_gpu(text_writer *w, const usage *u)
{
    const history *h = u->history;
    begin_section(w, "each", "Each GPU", "All on the same scales.");
    write_mean_and_peak_keys(w);
    for (int32_t i = 0; i < h->gpu_count; i++) {
        write_text(w, "<div class=device>");
        write_element(w, "h3", "%s%s%s", title_of_gpu(u, i).text, *u->gpus[i].name ? ": " : "",
                      u->gpus[i].name);
        write_text(w, "<div class=trio>");
        for (size_t chart = 0; chart < COUNT(charts); chart++) {
            double highest = highest_of_gpus(h, charts[chart].level);
            if (isnan(highest))
                continue;
            axis y = axis_for(chart, highest, 3);
            write_text(w, "<div>");
            begin_plot(w, "small", &y, history_length(h), charts[chart].title);
            write_mean_under_peaks(w, h, gpu_track(h, i, charts[chart].level), &y);
            end_shapes(w);
            end_plot(w);
            write_times(w, h, TIME_STEPS - 2);
            write_text(w, "</div>");
        }
        write_text(w, "</div></div>\n");
    }
    end_section(w);
}

void write_history_sections(text_writer *w, const usage *u, const comparison *c)
{
    const history *h = u->history;
    char about[256] = "";
    if (h->gpu_count > 1)
        snprintf(
            about, sizeof about,
            "A line for each of %s%d GPUs: its mean power and utilization, and its peak memory.",
            h->gpu_count < u->tally.count ? "the first " : "", h->gpu_count);
    else if (h->gpu_count == 0)
        snprintf(about, sizeof about, "No GPU was visible, so there are only the host's figures.");
    begin_section(w, "history", "Over time", *about ? about : NULL);
    if (h->seconds == 0) {
        write_element(w, "p", "The run ended before any time was recorded.");
        end_section(w);
        return;
    }
    write_gpu_keys(w, u);
    for (size_t chart = 0; chart < COUNT(charts) && h->gpu_count; chart++)
        write_together(w, h, chart, c);
    if (u->region_count)
        write_lanes(w, u);
    write_host(w, h, HOST_CORES);
    write_host(w, h, HOST_BYTES);
    if (u->run_count > 1 && !isnan(highest_in(host_track(h, HOST_BYTES))))
        write_element(w, "p class=note", "CPU is the mean of the ranks, and memory the largest.");
    end_section(w);
    if (h->gpu_count > 1)
        write_each_gpu(w, u);
}
