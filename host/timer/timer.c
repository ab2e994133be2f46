#include "host/timer/timer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/strings.h"
#include "host/system/c_locale.h"
#include "host/system/clock.h"

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

static bool is_automatic(const char *label)
{
    return !*label || strcasecmp(label, "auto") == 0;
}

static bool may_be_cuda(const char *label)
{
    return is_automatic(label) || starts_with(label, "cuda");
}

trainfit_status timer_open(const job *options, void *stream, trainfit_timer **out,
                           trainfit_error *err)
{
    *out = NULL;
    if (options->tolerance == 0)
        return refuse(err, "--tolerance 0 can never be met; write it like 0.01");
    trainfit_timer *t = calloc(1, sizeof *t);
    if (!t)
        return out_of_memory(err);
    t->options = *options;
    t->stream = stream;
    t->timing.peak_source = MEMORY_RESIDENT;
    t->timing.capacity = (int32_t)options->repeat;
    t->timing.seconds = calloc((size_t)options->repeat, sizeof *t->timing.seconds);

    /* Started now, so that the GPU does not idle after its warm-up while the driver loads. Which
     * GPU it is may be known only then, so all are watched. */
    job watching = *options;
    if (may_be_cuda(options->device))
        watching.device[0] = '\0';
    trainfit_status status = t->timing.seconds ? monitor_start(&watching, 0, NULL, &t->monitor, err)
                                               : out_of_memory(err);
    if (status == TRAINFIT_OK)
        *out = t;
    else
        timer_close(t, NULL, NULL);
    return status;
}

/* CUDA's events need no NVML, so a GPU with a context is timed even if the monitor lacks it. */
static trainfit_status choose_device(trainfit_timer *t, trainfit_error *err)
{
    const char *wanted = t->options.device;
    machine *m = &t->monitor->sampler.machine;
    timing *result = &t->timing;
    device *d = NULL;
    if (may_be_cuda(wanted))
        TRY(stopwatch_join_cuda(&t->stopwatch, t->stream, err));
    result->by_events = t->stopwatch.on_gpu;

    if (result->by_events) {
        snprintf(result->device, sizeof result->device, "cuda:%d", t->stopwatch.ordinal);
        if (strchr(wanted, ':') && strcasecmp(wanted, result->device) != 0)
            return refuse(err, "--device %s: this thread's CUDA context is on %s; make them agree",
                          wanted, result->device);
        if (machine_select(m, result->device, &d, NULL) != TRAINFIT_OK)
            return TRAINFIT_OK;
    } else {
        TRY(machine_select(m, is_automatic(wanted) ? "cpu" : wanted, &d, err));
        if (d->type == DEVICE_CUDA)
            return refuse(err,
                          "--device %s: this thread has no CUDA context; use the GPU before "
                          "timing, or in the warm-up",
                          wanted);
        copy_string(result->device, sizeof result->device, d->label);
    }
    copy_string(result->device_name, sizeof result->device_name, d->name);
    return TRAINFIT_OK;
}

static trainfit_status end_warmup(trainfit_timer *t, trainfit_error *err)
{
    TRY(choose_device(t, err));
    if (t->options.flush_l2 && !t->timing.by_events && strcmp(t->timing.device, "cpu") != 0)
        return refuse(err, "--flush-l2 works on CUDA and on the CPU, not on %s; leave it out",
                      t->timing.device);
    if (t->options.flush_l2)
        TRY(stopwatch_flush_cache(&t->stopwatch, err));
    t->throttled_before = cpu_throttled_seconds(t->monitor->sampler.machine.root);
    t->deadline = clock_seconds(CLOCK_MONOTONIC) + t->options.seconds;
    return region_begin(t->monitor, "calls", &t->region, err);
}

/* The clock is read with the GPU idle, so work counts once it has run, and none piles up. The first
 * call's time does not count: it may go on loading and compiling, which warm nothing. */
static trainfit_status go_on_warming(trainfit_timer *t, trainfit_error *err)
{
    int64_t calls = t->timing.warmup_calls;
    if (calls > 0)
        TRY(wait_for_cuda(err));
    double now = clock_seconds(CLOCK_MONOTONIC);
    if (calls == 1)
        t->warm_at = now + t->options.warmup_seconds;
    if (calls >= t->options.warmup && now >= t->warm_at)
        return end_warmup(t, err);
    t->timing.warmup_calls++;
    return TRAINFIT_OK;
}

bool timer_begin(trainfit_timer *t)
{
    if (t->done || t->status != TRAINFIT_OK)
        return false;
    if (!t->region) {
        locale_t callers = enter_c_locale();
        t->status = go_on_warming(t, &t->fault);
        leave_c_locale(callers);
        if (!t->region)
            return t->status == TRAINFIT_OK;
    }
    if (t->status == TRAINFIT_OK)
        t->status = stopwatch_start(&t->stopwatch, &t->fault);
    t->running = t->status == TRAINFIT_OK;
    return t->running;
}

static bool wants_more(const trainfit_timer *t)
{
    if (t->timing.count < t->options.repeat)
        return true;
    return half_interval(&t->so_far) > t->options.tolerance * t->so_far.mean &&
           t->timing.count < MOST_REPEATS && clock_seconds(CLOCK_MONOTONIC) < t->deadline;
}

void timer_end(trainfit_timer *t)
{
    const double idle_wait_seconds = 50e-6; /* more than synchronizing an idle context takes */
    if (!t->running)
        return;
    double seconds = 0;
    t->status = stopwatch_stop(&t->stopwatch, &seconds, &t->fault);
    t->running = false;
    timing *result = &t->timing;
    if (result->count == result->capacity) {
        double *grown = grow_array(result->seconds, &result->capacity, sizeof *grown);
        if (!grown) {
            t->status = out_of_memory(&t->fault);
            return;
        }
        result->seconds = grown;
    }
    result->seconds[result->count++] = seconds;
    result->late_calls +=
        (double)t->stopwatch.late_nanoseconds * 1e-9 > idle_wait_seconds + seconds / 20;
    moments_add(&t->so_far, seconds);
    t->done = !wants_more(t);
}

static trainfit_status conclude(trainfit_timer *t, trainfit_error *err)
{
    if (t->status != TRAINFIT_OK)
        return fail_with(err, t->status, "%s", t->fault.message);
    if (t->timing.count < min64(2, t->options.repeat))
        return refuse(err, "fewer than two calls were timed; loop until the timer says to stop");
    usage seen = {0};
    t->timing.cpu_throttled_seconds =
        cpu_throttled_seconds(t->monitor->sampler.machine.root) - t->throttled_before;
    monitor_rescan(t->monitor);
    TRY(region_end(t->region, &seen, err));
    trainfit_status status = conclude_timing(&t->timing, &t->options, &seen, err);
    usage_free(&seen);
    return status;
}

trainfit_status timer_close(trainfit_timer *t, timing *out, trainfit_error *err)
{
    trainfit_status status = out ? conclude(t, err) : TRAINFIT_OK;
    usage whole = {0};
    if (t->monitor && monitor_stop(t->monitor, &whole, NULL) == TRAINFIT_OK)
        usage_free(&whole);
    stopwatch_close(&t->stopwatch);
    if (out)
        *out = t->timing;
    else
        timing_free(&t->timing);
    free(t);
    return status;
}
