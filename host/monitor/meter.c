#include "host/monitor/meter.h"

static const double longest_hold_seconds = 1;   /* for which a level outlasts failed readings */
static const double power_window_seconds = 0.5; /* several steps of any counter */
static const double most_watts = 5000;          /* a counter that implies more has jumped */

meter new_meter(void)
{
    return (meter){NAN, {NAN, NAN, NAN, NAN}, {NAN, NAN, NAN, NAN}, NAN, NAN, 0, NAN, NAN};
}

/* A trapezoid from the last reading to this one. */
static void add_level(meter *m, level which, const reading *r, double now, double seconds,
                      double *slice)
{
    double value = r->level[which];
    double before = m->level[which];
    if (!isnan(value)) {
        m->read_at[which] = now;
    } else if (!isnan(m->read_at[which])) {
        slice[GPU_FAILED] = 1;
        bool recent = now - m->read_at[which] <= fmax(longest_hold_seconds, 1.5 * seconds);
        value = recent && !r->lost ? before : NAN;
    }
    m->level[which] = value;
    slice[GPU_PEAK + which] = value;
    if (!isnan(value)) {
        slice[GPU_INTEGRAL + which] = (value + (isnan(before) ? value : before)) / 2 * seconds;
        slice[GPU_SPAN + which] = seconds;
    }
}

/* The counter's rise if it has one; and over a gap or a reset, the trapezoid of power. */
static void add_energy(meter *m, double counter, double now, double seconds, double *slice)
{
    /* A zero is a reset or a glitch, and only the next reading tells which. */
    bool failed = isnan(counter);
    counter = counter > 0 ? counter : NAN;
    double trapezoid = slice[GPU_INTEGRAL + POWER];
    double rise = counter - m->counter;
    bool sound = rise >= 0 && rise <= most_watts * (now - m->counter_at + 1);
    if (sound) {
        slice[GPU_JOULES] = rise - m->bridged;
        slice[GPU_COUNTED_SECONDS] = seconds;
    } else if (isnan(trapezoid) && !isnan(rise)) {
        slice[GPU_JOULES] = m->level[POWER] * seconds; /* as worked out before the reset */
    } else {
        slice[GPU_JOULES] = trapezoid;
    }
    if (!isnan(counter)) {
        m->counter = counter;
        m->counter_at = now;
        m->bridged = 0;
    } else if (!isnan(m->counter)) {
        slice[GPU_FAILED] = failed ? 1 : slice[GPU_FAILED];
        m->bridged = add_known(m->bridged, trapezoid);
    }
}

static void derive_power(meter *m, double now, double seconds, double *slice)
{
    slice[GPU_INTEGRAL + POWER] = slice[GPU_JOULES];
    slice[GPU_SPAN + POWER] = seconds;
    m->mark_joules = add_known(m->mark_joules, slice[GPU_JOULES]);
    if (now - m->mark_time >= power_window_seconds)
        m->level[POWER] = m->mark_joules / (now - m->mark_time);
    if (!(now - m->mark_time < power_window_seconds)) {
        m->mark_joules = 0;
        m->mark_time = now;
    }
    slice[GPU_PEAK + POWER] = m->level[POWER];
}

void meter_read(meter *m, const reading *r, double now, gpu_row *slice)
{
    double *out = slice->column;
    double seconds = isnan(m->time) ? 0 : now - m->time;
    bool counter_only = isnan(m->read_at[POWER]) && isnan(r->level[POWER]) && !r->lost &&
                        !(isnan(r->joules) && isnan(m->counter));
    m->time = now;
    clear_row(out, GPU_COLUMNS);
    out[GPU_SECONDS] = r->lost ? 0 : seconds;
    out[GPU_LOST] = r->lost;
    out[GPU_THROTTLED_SECONDS] = r->throttled * seconds;
    out[GPU_CAPPED_SECONDS] = r->capped * seconds;
    for (level which = 0; which < LEVELS; which++)
        if (which != POWER || !counter_only)
            add_level(m, which, r, now, seconds, out);
    add_energy(m, r->joules, now, seconds, out);
    if (counter_only)
        derive_power(m, now, seconds, out);
}
