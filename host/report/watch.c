/* One reading of a watch: a table for a terminal, or plain lines for a pipe. */
#include <time.h>

#include "host/report/report.h"

enum { BAR = 20, COMPACT_BAR = 6, MOST_IN_FULL = 4 };

static const struct {
    level which;
    const char *title, *unit;
} rows[LEVELS] = {{MEMORY, "memory", "GiB"},
                  {UTILIZATION, "busy", "%"},
                  {POWER, "power", "W"},
                  {TEMPERATURE, "heat", "C"}};

static double full_scale(const device *d, const device_log *log, level which)
{
    double scale = which == MEMORY ? log->now.total_bytes : 100;
    if (which == POWER)
        scale = d->gpu ? d->gpu->tdp_watts : NAN;
    for (int age = 0; age < HISTORY; age++)
        scale = fmax(scale, log->history[which][age]);
    return scale;
}

/* 0 to `steps`; 0 for what is unknown. */
static int steps_of(double value, double scale, int steps)
{
    return value > 0 && scale > 0 ? (int)lround(fmin(1, value / scale) * steps) : 0;
}

static void write_bar(text_writer *w, level which, double value, double scale, int cells)
{
    bool alarming =
        (which == MEMORY && value > 0.9 * scale) || (which == TEMPERATURE && value >= 85);
    int filled = steps_of(value, scale, cells);
    write_text(w, "%s", alarming ? RED : GREEN);
    for (int i = 0; i < cells; i++)
        write_text(w, "%s%s", i == filled ? PLAIN DIM : "", i < filled ? "█" : "░");
    write_text(w, PLAIN);
}

static void write_history(text_writer *w, const double *history, double scale, int count)
{
    static const char *const heights[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    for (int age = HISTORY - count; age < HISTORY; age++)
        write_text(w, "%s", isnan(history[age]) ? " " : heights[steps_of(history[age], scale, 7)]);
}

static void write_in_full(text_writer *w, const device *d, const device_log *log)
{
    write_text(w, BOLD "%-8s" PLAIN "%.56s%s%s\n", d->label, d->name,
               log->now.throttled > 0 ? RED " throttled" PLAIN : "",
               log->now.lost ? RED " not answering" PLAIN : "");
    for (size_t i = 0; i < LEVELS; i++) {
        level which = rows[i].which;
        double scale = full_scale(d, log, which);
        if (d->type == DEVICE_CPU && which != MEMORY)
            continue;
        write_text(w, "  %-7s", rows[i].title);
        write_bar(w, which, log->now.level[which], scale, BAR);
        write_text(w, " %5s / %-4s %-3s ", level_label(which, log->now.level[which]).text,
                   level_label(which, scale).text, rows[i].unit);
        write_history(w, log->history[which], scale, HISTORY);
        write_text(w, "\n");
    }
}

/* Two lines for each device, so that eight fit on a screen. */
static void write_compactly(text_writer *w, const device *d, const device_log *log)
{
    enum { COLUMN = 16 };
    write_text(w, "%s%-8s" PLAIN, log->now.throttled > 0 || log->now.lost ? RED : BOLD, d->label);
    for (size_t i = 0; i < LEVELS; i++) {
        level which = rows[i].which;
        write_bar(w, which, log->now.level[which], full_scale(d, log, which), COMPACT_BAR);
        write_text(w, " %5s %-4s", level_label(which, log->now.level[which]).text, rows[i].unit);
    }
    write_text(w, "\n%8s", "");
    for (size_t i = 0; i < LEVELS; i++) {
        write_history(w, log->history[rows[i].which], full_scale(d, log, rows[i].which),
                      COLUMN - 2);
        write_text(w, "   ");
    }
    write_text(w, "\n");
}

void watch_table(const survey *s, text_writer *w)
{
    bool compact = s->count > MOST_IN_FULL;
    if (compact)
        write_text(w, BOLD "%8s%-17s%-17s%-17s%s" PLAIN "\n", "", rows[0].title, rows[1].title,
                   rows[2].title, rows[3].title);
    for (int32_t i = 0; i < s->count; i++)
        (compact ? write_compactly : write_in_full)(w, &s->shown[i], &s->logs[i]);
    write_all_notes(w, &s->machine.notes);
}

void watch_lines(const survey *s, text_writer *w)
{
    char when[32] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){(time_t)s->time}, &parts))
        strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", &parts);
    for (int32_t i = 0; i < s->count; i++) {
        const reading *r = &s->logs[i].now;
        write_text(w, "%s %-6s %s/%s GiB %s %% %s W %s C%s\n", when, s->shown[i].label,
                   level_label(MEMORY, r->level[MEMORY]).text,
                   level_label(MEMORY, r->total_bytes).text,
                   level_label(UTILIZATION, r->level[UTILIZATION]).text,
                   level_label(POWER, r->level[POWER]).text,
                   level_label(TEMPERATURE, r->level[TEMPERATURE]).text,
                   r->throttled > 0 ? " throttled" : "");
    }
}
