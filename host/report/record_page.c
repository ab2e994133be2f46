#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "host/report/record_parts.h"
#include "host/report/report.h"
#include "report/page/page.h"

enum { MOST_GPU_ROWS = 256 };

static label size_label(double bytes)
{
    return quantity_label(COMPARED_MEMORY, bytes);
}

static void write_tiles(text_writer *w, const usage *u)
{
    const double *run = u->tally.run;
    figures total = total_figures(&u->tally, u->gpus);
    char figure[64];
    char detail[96] = "";
    struct tm day;
    time_t started = (time_t)u->history->origin;
    if (!gmtime_r(&started, &day) || !strftime(detail, sizeof detail, "from %F %R UTC", &day))
        *detail = '\0';
    write_text(w, "<div class=tiles>");
    write_tile(w, "Duration", duration_label(run[RUN_SECONDS]).text, detail);
    snprintf(detail, sizeof detail, "%s on average%s",
             quantity_label(COMPARED_POWER, total.mean[POWER]).text,
             total.partial ? " (partial)" : "");
    if (!isnan(total.joules))
        write_tile(w, "GPU energy", energy_label(total.joules).text, detail);
    double fullest = NAN;
    for (int32_t i = 0; i < u->tally.count; i++)
        fullest = fmax(fullest, gpu_figures(&u->tally.gpus[i]).peak[MEMORY]);
    if (!isnan(fullest))
        write_tile(w, "Peak memory", size_label(fullest).text,
                   u->tally.count > 1 ? "on the fullest GPU" : "on the GPU");
    snprintf(figure, sizeof figure, "%.0f%%", total.mean[UTILIZATION]);
    if (!isnan(total.mean[UTILIZATION]))
        write_tile(w, "Utilization", figure, "on average");
    if (u->tally.count == 0 && !isnan(run[RUN_CPU_SECONDS]))
        write_tile(w, "CPU time", duration_label(run[RUN_CPU_SECONDS]).text, "of all processes");
    if (u->tally.count == 0 && !isnan(run[RUN_HOST_BYTES]))
        write_tile(w, "Host memory", size_label(run[RUN_HOST_BYTES]).text, "at the peak");
    write_text(w, "</div>\n");
}

/* `headings` are between '|'. */
static void begin_table(text_writer *w, const char *headings)
{
    char heading[32];
    write_text(w, "<div class=scrolls><table class=figures><thead><tr>");
    while (next_item(&headings, '|', heading, sizeof heading))
        write_element(w, "th scope=col", "%s", heading);
    write_text(w, "</tr></thead><tbody>\n");
}

static void end_table(text_writer *w)
{
    write_text(w, "</tbody></table></div>");
}

static void write_compared(text_writer *w, quantity which, const compared *row)
{
    double error = relative_error(row);
    write_text(w, "<tr>");
    write_element(w, "th scope=row", "%s", quantity_name(which));
    write_element(w, "td", "%s", quantity_label(which, row->predicted).text);
    write_element(w, "td", "%s", quantity_label(which, row->measured).text);
    write_text(w, "<td class=%s>", agrees(row) ? "agrees" : "differs");
    if (!isnan(error))
        write_text(w, error < 99 ? "%+.0f%%" : "%.3g&times;", error < 99 ? 100 * error : error + 1);
    if (is_compared(row))
        write_element(w, "small", "%s", agrees(row) ? "agrees" : "differs");
    write_text(w, "</td></tr>\n");
}

static void write_comparison(text_writer *w, const comparison *c, const text_writer *text)
{
    char about[512];
    snprintf(about, sizeof about, "%s%s%s", c->job, *c->gpu ? ", on " : "", c->gpu);
    begin_section(w, "comparison", "Predicted beside measured", about);
    begin_table(w, "figure|predicted|measured|error");
    for (quantity which = 0; which < QUANTITIES; which++)
        write_compared(w, which, &c->rows[which]);
    end_table(w);
    write_rows(w, text, "Why|Saved");
    end_section(w);
}

static void write_gpu_row(text_writer *w, const char *title, const char *name, const figures *f)
{
    write_text(w, "<tr><th scope=row>");
    write_escaped(w, title);
    write_element(w, "small", "%s", name);
    write_text(w, "</th>");
    write_element(w, "td", "%s", energy_label(f->joules).text);
    for (level which = 0; which < LEVELS; which++)
        write_text(w, "<td>%s<small>%s</small></td>", level_label(which, f->mean[which]).text,
                   level_label(which, f->peak[which]).text);
    write_text(w, "</tr>\n");
}

static void write_gpus(text_writer *w, const usage *u)
{
    begin_section(w, "gpus", "GPUs", "Means, with peaks beneath them.");
    begin_table(w, "GPU|energy|W|%|GiB|°C");
    for (int32_t i = 0; i < u->tally.count && i < MOST_GPU_ROWS; i++) {
        const gpu_identity *g = &u->gpus[i];
        figures f = gpu_figures(&u->tally.gpus[i]);
        write_gpu_row(w, title_of_gpu(u, i).text, *g->catalogue_id ? g->catalogue_id : g->name, &f);
    }
    figures total = total_figures(&u->tally, u->gpus);
    if (u->tally.count > 1)
        write_gpu_row(w, "total", total.partial ? "partial" : "", &total);
    end_table(w);
    if (u->tally.count > MOST_GPU_ROWS)
        write_element(w, "p class=note", "The total has %d more, which --json lists.",
                      u->tally.count - MOST_GPU_ROWS);
    end_section(w);
}

static void write_regions(text_writer *w, const usage *u)
{
    begin_section(w, "regions", "Regions", NULL);
    begin_table(w, "name|times|in all|energy");
    for (const region_summary *r = u->regions; r < u->regions + u->region_count; r++) {
        write_text(w, "<tr>");
        write_element(w, "th scope=row", "%s", r->name);
        write_element(w, "td", "%s", grouped_label(r->count).text);
        write_element(w, "td", "%s", duration_label(r->seconds).text);
        write_element(w, "td", "%s", energy_label(r->joules).text);
        write_text(w, "</tr>\n");
    }
    end_table(w);
    end_section(w);
}

void write_record_page(const usage *u, const job *prices, const comparison *c, text_writer *w)
{
    enum { LONGEST_TITLE = 100 };
    char title[LONGEST_TITLE + sizeof "..."];
    copy_string(title, LONGEST_TITLE + 1, *u->command ? u->command : "A recorded run");
    if (strlen(u->command) > LONGEST_TITLE)
        append_item(title, sizeof title, "", "...");
    text_writer text = {.unwrapped = true};
    usage_text(u, prices, c, &text);
    begin_page(w, "report", title);
    write_verdict(w, &text);
    write_tiles(w, u);
    write_rows(w, &text, "Energy|Slowed|Host|Fullest|Slowest|Missing");
    write_cautions(w, &u->notes);
    if (c)
        write_comparison(w, c, &text);
    write_history_sections(w, u, c);
    if (u->tally.count)
        write_gpus(w, u);
    if (u->region_count)
        write_regions(w, u);
    write_assumptions(w, &u->notes);
    end_page(w);
    free(text.text);
}
