#include "host/monitor/history.h"

#include <stdlib.h>

enum { FIRST_REGION = HOST_LEVELS, FIRST_GPU = FIRST_REGION + MOST_REGION_NAMES };

static const history_slot empty = {0, 0, NAN};

static int track_count(int32_t gpus)
{
    return FIRST_GPU + gpus * LEVELS;
}

history *history_new(double origin, int32_t gpus)
{
    const double shortest_slot_seconds = 1.0 / 1024;
    gpus = (int32_t)min64(gpus, MOST_GPUS_FOLLOWED);
    history *h = malloc(sizeof *h + (size_t)track_count(gpus) * sizeof *h->tracks);
    if (!h)
        return NULL;
    *h = (history){.origin = origin, .slot_seconds = shortest_slot_seconds, .gpu_count = gpus};
    for (int track = 0; track < track_count(gpus); track++)
        for (int i = 0; i < HISTORY_SLOTS; i++)
            h->tracks[track].slots[i] = empty;
    return h;
}

static history_slot joined(history_slot a, history_slot b)
{
    return (history_slot){a.integral + b.integral, a.span + b.span, fmax(a.peak, b.peak)};
}

static void make_room(history *h, double end)
{
    h->seconds = fmax(h->seconds, end);
    while (h->seconds > h->slot_seconds * HISTORY_SLOTS) {
        h->slot_seconds *= 2;
        for (int track = 0; track < track_count(h->gpu_count); track++) {
            history_slot *slots = h->tracks[track].slots;
            for (size_t i = 0; i < HISTORY_SLOTS; i++)
                slots[i] = 2 * i < HISTORY_SLOTS ? joined(slots[2 * i], slots[2 * i + 1]) : empty;
        }
    }
}

/* Spreads what was seen evenly over its time. */
static void add_seen(history *h, int track, history_slot seen, double start, double seconds)
{
    const double rounding = 1e-3; /* of a slot: a span that ends on a border stays on its side */
    start = fmax(0, start - h->origin);
    make_room(h, start + seconds);
    if (isnan(seen.integral + seen.span) || seen.span <= 0)
        seen.integral = seen.span = 0;
    if (seen.span > 0 && isnan(seen.peak))
        seen.peak = seen.integral / seen.span;
    double from = start / h->slot_seconds;
    double to = (start + seconds) / h->slot_seconds;
    int first = (int)fmin(HISTORY_SLOTS - 1, from + rounding);
    int last = (int)fmin(HISTORY_SLOTS - 1, fmax(first, to - rounding));
    for (int i = first; i <= last; i++) {
        double share = first == last ? 1 : (fmin(to, i + 1) - fmax(from, i)) / (to - from);
        history_slot *slot = &h->tracks[track].slots[i];
        *slot = joined(*slot, (history_slot){seen.integral * share, seen.span * share, seen.peak});
    }
}

void history_add_gpu(history *h, int32_t index, const gpu_row *row, double start, double seconds)
{
    const double *c = row->column;
    for (level which = 0; h && index < h->gpu_count && which < LEVELS; which++)
        add_seen(h, track_count(index) + (int)which,
                 (history_slot){c[GPU_INTEGRAL + which], c[GPU_SPAN + which], c[GPU_PEAK + which]},
                 start, seconds);
}

void history_add_cpu(history *h, double cpu_seconds, double start, double seconds)
{
    if (h)
        add_seen(h, HOST_CORES, (history_slot){cpu_seconds, seconds, NAN}, start, seconds);
}

void history_add_host_bytes(history *h, double bytes, double start, double seconds)
{
    if (h)
        add_seen(h, HOST_BYTES, (history_slot){0, 0, bytes}, start, seconds);
}

void history_add_region(history *h, int name, double start, double seconds)
{
    if (h && name < MOST_REGION_NAMES && !isnan(start))
        add_seen(h, FIRST_REGION + name, (history_slot){seconds, seconds, 1}, start, seconds);
}

int history_length(const history *h)
{
    return (int)fmin(HISTORY_SLOTS, fmax(1, ceil(h->seconds / h->slot_seconds)));
}

const history_track *gpu_track(const history *h, int32_t index, level which)
{
    return &h->tracks[track_count(index) + (int)which];
}

const history_track *host_track(const history *h, int which)
{
    return &h->tracks[which];
}

const history_track *region_track(const history *h, int name)
{
    return &h->tracks[FIRST_REGION + name];
}
