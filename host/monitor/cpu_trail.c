#include "host/monitor/cpu_trail.h"

/* The system counts in steps of 10 ms, which would show in anything shorter. */
static const double shortest_span_seconds = 0.4;

static void draw_until(cpu_trail *t, history *h, double started, cpu_reading end)
{
    if (end.at > t->drawn.at)
        history_add_cpu(h, end.seconds - t->drawn.seconds, started + t->drawn.at,
                        end.at - t->drawn.at);
    t->drawn = end;
}

void follow_cpu(cpu_trail *t, history *h, double started, double window_end, double cpu_seconds,
                cpu_reading scan)
{
    if (isnan(cpu_seconds))
        return;
    t->summed = (cpu_reading){window_end, t->summed.seconds + cpu_seconds};
    t->names_scans |= !isnan(scan.at);
    /* Otherwise a scan shows only by the CPU time that it found, and is placed less exactly. */
    double shortest = t->names_scans ? shortest_span_seconds : LONGEST_SCAN_GAP_SECONDS;
    bool idle = window_end - t->latest.at > 2 * LONGEST_SCAN_GAP_SECONDS;
    if (!t->names_scans && (cpu_seconds > 0 || idle))
        scan = t->summed;
    if (!(scan.at >= t->latest.at && scan.seconds >= t->latest.seconds))
        return;
    t->latest = scan;
    if (scan.at - t->held.at < shortest)
        return;
    draw_until(t, h, started, t->held);
    t->held = scan;
}

void finish_cpu(cpu_trail *t, history *h, double started)
{
    draw_until(t, h, started, t->names_scans ? t->latest : t->summed);
}
