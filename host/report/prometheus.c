/* A reading in the text format that node_exporter's textfile collector takes. */
#include <string.h>

#include "host/report/report.h"

static void write_label(text_writer *w, const char *before, const char *value)
{
    write_text(w, "%s=\"", before);
    for (; *value; value++)
        write_text(w, "%s%c", strchr("\\\"", *value) ? "\\" : "",
                   *value); /* names hold no newline */
    write_text(w, "\"");
}

void watch_metrics(const survey *s, text_writer *w)
{
    static const char *const metrics[][3] = {
        {"up", "gauge", "Whether the device answers."},
        {"memory_total_bytes", "gauge", "The device's memory."},
        {"memory_used_bytes", "gauge", "Memory in use, by any process."},
        {"memory_free_bytes", "gauge", "Memory that is free."},
        {"utilization_ratio", "gauge", "The share of time in which a kernel ran."},
        {"power_watts", "gauge", "Power drawn."},
        {"temperature_celsius", "gauge", "Temperature."},
        {"energy_joules_total", "counter", "Energy by the hardware's counter."},
        {"throttled", "gauge", "Whether heat or the hardware is slowing the device."},
    };
    for (size_t m = 0; m < COUNT(metrics); m++) {
        const char *name = metrics[m][0];
        bool described = false;
        for (int32_t i = 0; i < s->count; i++) {
            const reading *r = &s->logs[i].now;
            const double values[COUNT(metrics)] = {!r->lost,
                                                   r->total_bytes,
                                                   r->level[MEMORY],
                                                   r->free_bytes,
                                                   r->level[UTILIZATION] / 100,
                                                   r->level[POWER],
                                                   r->level[TEMPERATURE],
                                                   r->joules,
                                                   r->throttled};
            if (isnan(values[m]))
                continue;
            if (!described)
                write_text(w, "# HELP trainfit_%s %s\n# TYPE trainfit_%s %s\n", name, metrics[m][2],
                           name, metrics[m][1]);
            described = true;
            write_text(w, "trainfit_%s", name);
            write_label(w, "{device", s->shown[i].label);
            write_label(w, ",name", s->shown[i].name);
            write_label(w, ",uuid", s->shown[i].uuid);
            write_text(w, "} %.15g\n", values[m]);
        }
    }
}
