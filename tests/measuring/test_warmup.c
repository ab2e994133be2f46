/* How long the timer warms up, on a simulated clock. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "host/system/clock.h"
#include "standin_gpu.h"
#include "support.h"

#define H100 "NVIDIA H100 80GB HBM3:81559:90"

/* Far ahead of the real clock, which the monitor's thread sleeps by. */
static atomic_llong nanoseconds = 1000000000000000000;
static _Thread_local bool moves_the_clock;

/* Takes the C library's place, for the stand-in driver too. Time passes only in the tests' thread:
 * by its work, and by a microsecond for each reading, which is how the driver waits. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *out)
{
    (void)clock;
    nanoseconds += moves_the_clock ? 1000 : 0;
    long long now = atomic_load(&nanoseconds);
    *out = (struct timespec){(time_t)(now / 1000000000), (long)(now % 1000000000)};
    return 0;
}

/* A kernel of 1 ms, which takes 28% longer until it has run for 50 ms. */
typedef struct {
    double first_call_seconds, seconds_run;
    bool on_gpu, makes_context;
    void *stream;
    int calls;
    double idle_at, longest_queue;
} kernel;

static int run_kernel(void *context)
{
    kernel *k = context;
    if (k->calls++ == 0) {
        nanoseconds += llround(k->first_call_seconds * 1e9);
        if (k->makes_context)
            attach_gpu(H100, true);
    }
    double seconds = k->seconds_run < 0.05 ? 1.28e-3 : 1e-3;
    k->seconds_run += seconds;
    if (!k->on_gpu) {
        nanoseconds += llround(seconds * 1e9);
        return 0;
    }
    double now = clock_seconds(CLOCK_MONOTONIC);
    k->longest_queue = fmax(k->longest_queue, k->idle_at - now);
    k->idle_at = fmax(k->idle_at, now) + seconds;
    enqueue(k->stream, seconds);
    return 0;
}

/* Gives the median in milliseconds, having checked the count of warm-up calls. */
static double timed(kernel *k, const char *words, int least_warmup, int most_warmup)
{
    trainfit_options *options = NULL;
    trainfit_result *r = NULL;
    assert_int_equal(try_options("measure", words, &options, NULL), TRAINFIT_OK);
    assert_int_equal(trainfit_measure(run_kernel, k, NULL, options, &r, NULL), TRAINFIT_OK);
    assert_in_range(integer_at(r, "warmup"), least_warmup, most_warmup);
    assert_int_equal(integer_at(r, "warmup") + integer_at(r, "repeat"), k->calls);
    char sentence[64];
    snprintf(sentence, sizeof sentence, "after %d of warm-up", (int)integer_at(r, "warmup"));
    assert_non_null(strstr(trainfit_result_text(r, false), sentence));
    double median = number_at(r, "median_ms");
    trainfit_result_free(r);
    trainfit_options_free(options);
    return median;
}

static void a_short_kernel_is_timed_once_it_is_warm(void **state)
{
    (void)state;
    assert_within(timed(&(kernel){0}, "", 90, 92), 1, 0.005);
    assert_within(timed(&(kernel){0}, "warmup-seconds=0", 10, 10), 1.28, 0.005);
}

static void the_count_and_the_time_must_both_be_met(void **state)
{
    (void)state;
    timed(&(kernel){0}, "warmup=300", 300, 300);
    timed(&(kernel){0}, "warmup=1 warmup-seconds=0.5", 488, 492);
    timed(&(kernel){0}, "warmup=1 warmup-seconds=0", 1, 1);
    timed(&(kernel){0}, "warmup=0", 0, 0);
}

static void compiling_in_the_first_call_warms_nothing(void **state)
{
    (void)state;
    assert_within(timed(&(kernel){.first_call_seconds = 20}, "", 90, 92), 1, 0.005);
}

/* A launch takes microseconds, so the host's time alone would allow thousands of calls. */
static void on_a_gpu_the_time_is_the_devices_and_no_work_piles_up(void **state)
{
    kernel kernels[] = {{.on_gpu = true},
                        {.on_gpu = true, .makes_context = true},
                        {.on_gpu = true, .stream = (void *)2}};
    (void)state;
    for (kernel *k = kernels; k < kernels + COUNT(kernels); k++) {
        attach_gpu(H100, !k->makes_context);
        double median = timed(k, "", 89, 92);
        if (!k->stream)
            assert_within(median, 1, 0.01);
        assert_true(k->longest_queue == 0);
        assert_int_equal(detach_gpu(), 0);
    }
}

static void timing_launches_alone_does_not_fill_the_queue(void **state)
{
    (void)state;
    attach_gpu(H100, true);
    assert_true(timed(&(kernel){.on_gpu = true}, "device=cpu", 89, 92) < 0.01);
    assert_int_equal(detach_gpu(), 0);
}

static int train(void *context, const int64_t *items, int64_t count, double *loss)
{
    (void)items, (void)count;
    *loss = 0;
    return run_kernel(context);
}

static void calibrating_a_model_keeps_its_count_of_steps(void **state)
{
    kernel k = {0};
    trainfit_trainer trainer = {.size = sizeof trainer, .context = &k, .train = train};
    trainfit_options *options = NULL;
    trainfit_result *r = NULL;
    (void)state;
    assert_int_equal(try_options("calibrate-model", "samples=9 batch=2 steps=20", &options, NULL),
                     TRAINFIT_OK);
    assert_int_equal(trainfit_calibrate_model(&trainer, options, &r, NULL), TRAINFIT_OK);
    assert_int_equal(k.calls, 20);
    assert_int_equal(integer_at(r, "warmup_steps"), 4);
    assert_within(number_at(r, "step_time_seconds"), 1.28e-3, 0.005);
    trainfit_result_free(r);
    trainfit_options_free(options);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_kernel_is_timed_once_it_is_warm),
        cmocka_unit_test(the_count_and_the_time_must_both_be_met),
        cmocka_unit_test(compiling_in_the_first_call_warms_nothing),
        cmocka_unit_test(on_a_gpu_the_time_is_the_devices_and_no_work_piles_up),
        cmocka_unit_test(timing_launches_alone_does_not_fill_the_queue),
        cmocka_unit_test(calibrating_a_model_keeps_its_count_of_steps),
    };
    moves_the_clock = true;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
