#include <string.h>

#include "base/strings.h"
#include "host/report/report.h"

static void write_rates(text_writer *w, const profile *p, const char *type)
{
    const double small = 128;
    const matmul_rate *best = best_matmul(p, type);
    write_wrapped(w, MARGIN + 5, "%-4s %s/s at %lld x %lld x %lld; %s/s at %.0f cubed", type,
                  flops_label(best->flops_per_second).text, (long long)best->m, (long long)best->n,
                  (long long)best->k,
                  flops_label(matmul_rate_at(p, type, small, small, small)).text, small);
}

void profile_text(const profile *p, const char *path, text_writer *w)
{
    write_heading(w, "Device");
    write_wrapped(w, MARGIN, "%s%s%s", p->device, *p->name ? ": " : "", p->name);
    write_heading(w, "Library");
    if (isnan(p->threads))
        write_wrapped(w, MARGIN, "%s", p->library);
    else
        write_wrapped(w, MARGIN, "%s, on %.0f thread%s", p->library, p->threads,
                      p->threads == 1 ? "" : "s");
    for (int32_t i = 0; i < p->matmul_count; i++) {
        if (i > 0 && strcmp(p->matmuls[i].type, p->matmuls[i - 1].type) == 0)
            continue;
        write_heading(w, i ? "" : "Matmul");
        write_rates(w, p, p->matmuls[i].type);
    }

    double cached = 0;
    for (int32_t i = 0; i < p->stream_count; i++)
        cached = fmax(cached, p->streams[i].bytes_per_second);
    write_heading(w, "Memory");
    write_wrapped(w, MARGIN, "%s GB/s, and up to %s GB/s in cache",
                  grouped_label(p->streams[p->stream_count - 1].bytes_per_second / 1e9).text,
                  grouped_label(cached / 1e9).text);
    if (p->fresh_bytes_per_second > 0) {
        write_heading(w, "");
        write_wrapped(w, MARGIN, "%.3g GB/s of new pages from the system",
                      p->fresh_bytes_per_second / 1e9);
    }
    write_heading(w, "Launch");
    write_wrapped(w, MARGIN, "%s a call; %s with the wait for its result",
                  duration_label(p->launch_seconds).text,
                  duration_label(p->round_trip_seconds).text);
    if (!isnan(p->power_watts)) {
        write_heading(w, "Power");
        write_wrapped(w, MARGIN, "%.0f W at most", p->power_watts);
    }
    if (*path) {
        char shown[OPTION_TEXT];
        copy_string(shown, sizeof shown, path);
        make_printable(shown);
        write_heading(w, "Saved");
        write_text(w, "use it with: trainfit plan MODEL --profile %s\n", shown);
    }
    write_all_notes(w, &p->notes);
}
