#include "host/timer/benchmark.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/strings.h"
#include "host/device/blas.h"
#include "host/device/survey.h"
#include "host/system/clock.h"
#include "host/timer/profile_store.h"
#include "host/timer/statistics.h"

enum { SIZES = 5, SHAPES = SIZES * SIZES * SIZES, SAMPLES = 5, ROUNDS = 3, CHUNK_BYTES = 4 << 20 };
enum { STREAM_BYTES_PER_ELEMENT = 12 }; /* two floats read, and one written */

static const char *const type_names[BLAS_TYPES] = {"fp32", "tf32", "fp16", "bf16", "fp64"};

typedef struct {
    blas *blas;
    device *device;
    profile *profile;
    int largest; /* m, n or k */
    double start, seconds;
    int round;
    int skipped;
    bool too_few; /* shapes of some type */
    trainfit_progress_fn *progress;
    void *context;
    trainfit_error *err;
} bench;

/* A matmul; or, if `m` is 0, an addition of `n` elements. */
typedef struct {
    blas_type type;
    int m, n, k;
    bool waits;  /* after each call */
    bool renews; /* before each */
} work;

static double now(const bench *b)
{
    return clock_seconds(CLOCK_MONOTONIC) - b->start;
}

static trainfit_status tell(const bench *b, double done, const char *doing)
{
    if (b->progress && b->progress(b->context, (b->round + done) / ROUNDS, doing) != 0)
        return fail_with(b->err, TRAINFIT_STOPPED, "calibration was stopped");
    return TRAINFIT_OK;
}

/* Random values of either sign from 1/2 to 1. Zeros would draw less power, and so run faster. */
static void make_values(blas_type type, uint16_t *words)
{
    /* In the top 16 bits of each type: the exponent of 1/2, and the mantissa's bits. */
    static const uint16_t half[BLAS_TYPES] = {0x3f00, 0x3f00, 0x3800, 0x3f00, 0x3fe0};
    static const uint16_t mantissa[BLAS_TYPES] = {0x7f, 0x7f, 0x3ff, 0x7f, 0xf};
    uint64_t state = 0;
    /* Every word is a valid top, so the order of bytes does not matter. */
    for (size_t i = 0; i < CHUNK_BYTES / sizeof *words; i++)
        words[i] = half[type] | (next_random(&state) & (0x8000 | mantissa[type]));
}

static trainfit_status fill_operands(bench *b, blas_type type, int64_t bytes)
{
    uint16_t *chunk = malloc(CHUNK_BYTES);
    if (!chunk)
        return out_of_memory(b->err);
    make_values(type, chunk);
    trainfit_status status = TRAINFIT_OK;
    for (int operand = 0; operand < OPERANDS - 1; operand++)
        for (int64_t at = 0; at < bytes && status == TRAINFIT_OK; at += CHUNK_BYTES)
            status =
                b->blas->write(b->blas, operand, at, chunk, min64(CHUNK_BYTES, bytes - at), b->err);
    free(chunk);
    return status;
}

static trainfit_status time_calls(bench *b, work w, int64_t calls, double *each)
{
    blas *on = b->blas;
    int64_t start = monotonic_nanoseconds();
    for (int64_t i = 0; i < calls; i++) {
        if (w.renews)
            TRY(on->renew(on, b->err));
        TRY(w.m ? on->multiply(on, w.type, w.m, w.n, w.k, b->err) : on->add(on, w.n, b->err));
        if (w.waits || i == calls - 1)
            TRY(on->wait(on, b->err));
    }
    *each = (double)max64(1, monotonic_nanoseconds() - start) * 1e-9 / (double)calls;
    return TRAINFIT_OK;
}

/* The median time of a call, from about `slice` seconds of them after one that warms up. */
static trainfit_status time_work(bench *b, work w, double slice, double *seconds)
{
    double samples[SAMPLES];
    double until = now(b) + slice;
    int count = 0;
    TRY(time_calls(b, w, 1, seconds));
    for (int64_t calls = 1; count < SAMPLES && (count == 0 || now(b) < until);) {
        TRY(time_calls(b, w, calls, &samples[count]));
        int64_t wanted = (int64_t)(slice / (SAMPLES + 2) / samples[count]);
        if (wanted > 2 * calls && count == 0)
            calls = min64(wanted, 64 * calls); /* too short to keep: the wait at its end counts */
        else
            count++;
    }
    summary s;
    if (!summarize(samples, count, &s))
        return out_of_memory(b->err);
    *seconds = s.median;
    return TRAINFIT_OK;
}

static trainfit_status measure_streams(bench *b, double share)
{
    enum { SMALLEST = 4096, POINTS = 12 };
    profile *p = b->profile;
    double slice = share * b->seconds / POINTS / ROUNDS;
    TRY(tell(b, 0, "launches"));
    TRY(fill_operands(b, AS_FP32, b->blas->operand_bytes));
    TRY(time_work(b, (work){.n = 1}, slice, &p->launch_seconds));
    TRY(time_work(b, (work){.n = 1, .waits = true}, slice, &p->round_trip_seconds));

    int most = (int)(b->blas->operand_bytes / (int64_t)sizeof(float));
    int count = most;
    while (count / SHAPE_RATIO >= SMALLEST)
        count /= SHAPE_RATIO;
    for (; count <= most; count *= SHAPE_RATIO) {
        double seconds = 0;
        TRY(tell(b, share * (p->stream_count + 2) / POINTS, "bandwidth"));
        TRY(time_work(b, (work){.n = count}, slice, &seconds));
        int64_t bytes = (int64_t)count * STREAM_BYTES_PER_ELEMENT;
        p->streams[p->stream_count++] = (stream_rate){bytes, (double)bytes / seconds};
    }
    return TRAINFIT_OK;
}

/* What a thin matmul takes longer when the system has to supply its result's pages. */
static trainfit_status measure_fresh_pages(bench *b, double slice)
{
    work thin = {.type = AS_FP32, .m = 2 * b->largest, .n = b->largest, .k = 8};
    double warm = 0;
    double fresh = 0;
    TRY(time_work(b, thin, slice / 2, &warm));
    thin.renews = true;
    TRY(time_work(b, thin, slice / 2, &fresh));
    if (fresh > warm)
        b->profile->fresh_bytes_per_second =
            (double)thin.m * thin.n * sizeof(float) / (fresh - warm);
    return TRAINFIT_OK;
}

static double flops_of(const work *w)
{
    return 2.0 * w->m * w->n * w->k;
}

/* Cheapest first, so that it is the largest shapes that go when time runs short. */
static void list_shapes(blas_type type, int largest, work shapes[SHAPES])
{
    int count = 0;
    for (int smaller = 3 * (SIZES - 1); smaller >= 0; smaller--) {
        for (int i = 0; i < SHAPES; i++) {
            int steps[3] = {i / SIZES / SIZES, i / SIZES % SIZES, i % SIZES};
            if (steps[0] + steps[1] + steps[2] == smaller)
                shapes[count++] = (work){type,
                                         largest >> 2 * steps[0],
                                         largest >> 2 * steps[1],
                                         largest >> 2 * steps[2],
                                         false,
                                         false};
        }
    }
    _Static_assert(SHAPE_RATIO == 1 << 2, "each step is two bits");
}

static trainfit_status measure_matmuls(bench *b, blas_type type, double from, double share)
{
    profile *p = b->profile;
    work shapes[SHAPES];
    char doing[32];
    list_shapes(type, b->largest, shapes);
    snprintf(doing, sizeof doing, "%s matmuls", type_names[type]);
    TRY(fill_operands(b, type, (int64_t)b->largest * b->largest * (int64_t)sizeof(double)));
    /* Every shape once is worth more than some of them thrice. */
    double deadline = (b->round ? 1 : from + share) * b->seconds;
    double best = 0;
    for (int i = 0; i < SHAPES; i++) {
        const work *w = &shapes[i];
        if (best > 0 && now(b) + 3 * flops_of(w) / best > deadline) {
            b->skipped += SHAPES - i;
            b->too_few |= i < SHAPES / 2;
            break;
        }
        double seconds = 0;
        TRY(tell(b, from + share * i / SHAPES, doing));
        TRY(time_work(b, *w, share * b->seconds / SHAPES / 2 / ROUNDS, &seconds));
        matmul_rate *rate = &p->matmuls[p->matmul_count++];
        *rate = (matmul_rate){"", w->m, w->n, w->k, flops_of(w) / seconds};
        copy_string(rate->type, sizeof rate->type, type_names[type]);
        best = fmax(best, rate->flops_per_second);

        reading r = read_device(b->device);
        p->power_watts = fmax(p->power_watts, r.level[POWER]);
        if (r.throttled == 1)
            add_note(&p->notes, NOTE_WARNING, "throttled",
                     "The GPU was slowed by heat or its power supply during calibration.");
    }
    return TRAINFIT_OK;
}

static trainfit_status measure_round(bench *b)
{
    const double stream_share = 0.1;
    int types = 0;
    for (blas_type type = 0; type < BLAS_TYPES; type++)
        types += b->blas->has[type];
    TRY(measure_streams(b, stream_share));
    if (b->blas->renew)
        TRY(measure_fresh_pages(b, stream_share * b->seconds / 4));
    double share = (1 - stream_share) / types;
    for (int type = 0, done = 0; type < BLAS_TYPES; type++)
        if (b->blas->has[type])
            TRY(measure_matmuls(b, type, stream_share + share * done++, share));
    return TRAINFIT_OK;
}

static void keep_median(double *first, double second, double third)
{
    *first = fmax(fmin(*first, second), fmin(fmax(*first, second), third));
}

static void keep_medians(profile *p, const profile *second, const profile *third)
{
#define KEEP_MEDIAN(field) keep_median(&p->field, second->field, third->field)
    KEEP_MEDIAN(launch_seconds);
    KEEP_MEDIAN(round_trip_seconds);
    KEEP_MEDIAN(fresh_bytes_per_second);
    for (int32_t i = 0; i < p->stream_count; i++)
        KEEP_MEDIAN(streams[i].bytes_per_second);
    for (int32_t i = 0; i < p->matmul_count; i++)
        KEEP_MEDIAN(matmuls[i].flops_per_second);
    p->power_watts = fmax(p->power_watts, fmax(second->power_watts, third->power_watts));
}

/* A shared machine's speed changes from second to second, and one round sees one moment of it. */
static trainfit_status measure_again(bench first)
{
    profile later[ROUNDS - 1] = {0};
    trainfit_status status = TRAINFIT_OK;
    bench b = first;
    for (profile *p = later; p < later + COUNT(later) && status == TRAINFIT_OK && !b.skipped; p++) {
        b.round++;
        b.profile = p;
        p->power_watts = NAN;
        p->matmuls = calloc(MOST_MATMULS, sizeof *p->matmuls);
        status = p->matmuls ? measure_round(&b) : out_of_memory(b.err);
        copy_notes(&first.profile->notes, &p->notes);
    }
    if (status == TRAINFIT_OK && !b.skipped)
        keep_medians(first.profile, &later[0], &later[1]);
    for (size_t i = 0; i < COUNT(later); i++)
        profile_free(&later[i]);
    return status;
}

static trainfit_status measure_all(bench *b)
{
    TRY(measure_round(b));
    if (!b->skipped && now(b) * ROUNDS < b->seconds)
        TRY(measure_again(*b));
    if (b->too_few)
        add_note(&b->profile->notes, NOTE_WARNING, "short_calibration",
                 "Only small matmuls were measured in the time, so plans will be far too slow; "
                 "calibrate again with more --seconds, or on a quieter machine.");
    else if (b->skipped)
        add_note(&b->profile->notes, NOTE_ASSUMPTION, "short_calibration",
                 "%d large shapes did not fit in the time, and take their neighbours' rates; "
                 "--seconds allows more.",
                 b->skipped);
    b->round = ROUNDS - 1;
    return tell(b, 1, "done");
}

static void describe_device(const device *d, const reading *before, profile *p)
{
    const double idle_percent = 10;
    copy_string(p->device, sizeof p->device, d->label);
    copy_string(p->name, sizeof p->name, d->name);
    copy_string(p->gpu, sizeof p->gpu, d->gpu ? d->gpu->id : "");
    p->architecture = d->architecture;
    p->has_bf16 = d->has_bf16;
    p->memory_bytes = isnan(before->total_bytes) ? 0 : (int64_t)before->total_bytes;
    p->power_watts = NAN;
    if (before->level[UTILIZATION] > idle_percent)
        add_note(&p->notes, NOTE_WARNING, "busy_gpu",
                 "The GPU was %.0f%% busy before calibration began, so its rates may be too low.",
                 before->level[UTILIZATION]);
}

static trainfit_status open_blas(bench *b, const job *options)
{
    const device *d = b->device;
    bool on_cpu = d->type == DEVICE_CPU;
    if (!on_cpu && d->type != DEVICE_CUDA)
        return refuse(b->err,
                      "%s is a %s device, and only NVIDIA's GPUs can be calibrated; give "
                      "--device cpu",
                      d->label, device_type_name(d->type));
    reading before = read_device(b->device);
    describe_device(d, &before, b->profile);
    if (*options->output)
        TRY(profile_check_replaceable(b->profile, options->output, b->err));

    /* Far larger than any cache, unless that would take half of what is free. */
    int64_t bytes = on_cpu ? 256 * MIB : 512 * MIB;
    while (bytes > 8 * MIB && 2.0 * OPERANDS * (double)bytes > before.free_bytes)
        bytes /= 2;
    b->largest = on_cpu ? 2048 : 8192;
    while ((int64_t)b->largest * b->largest * (int64_t)sizeof(double) > bytes)
        b->largest /= 2;
    TRY((on_cpu ? open_openblas : open_cublas)(d, options->blas, bytes, &b->blas, b->err));
    copy_string(b->profile->library, sizeof b->profile->library, b->blas->library);
    b->profile->threads = b->blas->threads;
    return TRAINFIT_OK;
}

trainfit_status benchmark_device(const job *options, trainfit_progress_fn *progress, void *context,
                                 profile *out, trainfit_error *err)
{
    out->matmuls = calloc(MOST_MATMULS, sizeof *out->matmuls);
    if (!out->matmuls)
        return out_of_memory(err);
    bench b = {.profile = out,
               .seconds = options->seconds,
               .progress = progress,
               .context = context,
               .err = err};
    survey *s = NULL;
    trainfit_status status = survey_open(options, true, &s, err);
    if (status == TRAINFIT_OK) {
        b.device = s->selected;
        if (b.device->type == DEVICE_CPU && !*options->device)
            copy_notes(&out->notes, &s->machine.notes); /* which say why there is no GPU */
        status = open_blas(&b, options);
    }
    b.start = clock_seconds(CLOCK_MONOTONIC);
    if (status == TRAINFIT_OK)
        status = measure_all(&b);
    if (b.blas)
        b.blas->close(b.blas);
    survey_close(s);
    return status == TRAINFIT_OK && out->notes.lost ? out_of_memory(err) : status;
}
