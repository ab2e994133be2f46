/* Statistics on known lists, and the timer on a CPU and on the stand-in GPU. A busy machine can
 * only make calls longer, so real times are held to lower bounds and to loose medians. */
#include <stdlib.h>
#include <string.h>

#include "host/system/clock.h"
#include "host/timer/timing.h"
#include "standin_gpu.h"
#include "support.h"

#define H100 "NVIDIA H100 80GB HBM3:81559:90"

typedef struct {
    int calls, fails_at;
    double seconds;
    void *stream;
    bool on_gpu;
} work;

static int do_work(void *context)
{
    work *w = context;
    if (w->on_gpu)
        enqueue(w->stream, w->seconds);
    else
        sleep_for(w->seconds);
    return ++w->calls == w->fails_at ? 7 : 0;
}

static trainfit_status try_timing(work *w, void *stream, const char *words, trainfit_result **out,
                                  trainfit_error *err)
{
    trainfit_options *options = NULL;
    *out = NULL;
    trainfit_status status = try_options("measure", words, &options, err);
    if (status == TRAINFIT_OK)
        status = trainfit_measure(do_work, w, stream, options, out, err);
    trainfit_options_free(options);
    return status;
}

static trainfit_result *timing_of(work *w, void *stream, const char *words)
{
    trainfit_result *result = NULL;
    trainfit_error err;
    if (try_timing(w, stream, words, &result, &err) != TRAINFIT_OK)
        fail_msg("%s: %s", words, err.message);
    return result;
}

static void assert_fails(work w, const char *words, trainfit_status wanted, const char *message)
{
    trainfit_result *result = NULL;
    trainfit_error err = {""};
    assert_int_equal(try_timing(&w, NULL, words, &result, &err), wanted);
    assert_null(result);
    if (!strstr(err.message, message))
        fail_msg("%s: no '%s' in '%s'", words, message, err.message);
}

/* The figures are NumPy's and Student's tables'. */
static void statistics_of_a_known_list(void **state)
{
    const double values[] = {9, 2, 4, 4, 5, 7, 4, 5};
    summary s;
    (void)state;
    assert_true(summarize(values, COUNT(values), &s));
    assert_within(s.mean, 5, 1e-12);
    assert_within(s.deviation, 2.138089935, 1e-9);
    assert_within(s.median, 4.5, 1e-12);
    assert_within(s.quantile[0], 2.7, 1e-12);
    assert_within(s.quantile[3], 8.3, 1e-12);
    assert_within(s.half_interval, 2.3646 * 2.138089935 / sqrt(8), 1e-4);
    assert_within(half_interval(&(moments){2, 0, 2}), 12.706, 1e-4);
    assert_within(half_interval(&(moments){50, 0, 49 * 50}), 2.0096, 1e-4);
}

static bool warns_of(double slope, int slow_calls, const char *words)
{
    enum { CALLS = 60 };
    timing t = {.device = "cpu", .count = CALLS, .seconds = calloc(CALLS, sizeof(double))};
    assert_non_null(t.seconds);
    for (int i = 0; i < CALLS; i++)
        t.seconds[i] =
            1 + 0.01 * sin(i * 2.4) + slope * i + (i % 20 == 9 && i / 20 < slow_calls) * 2;
    job options = {.command = FOR_MEASURE, .tolerance = NAN};
    assert_int_equal(conclude_timing(&t, &options, &(usage){.tally.run = {CALLS}}, NULL), 0);
    bool found = false;
    for (int32_t i = 0; i < t.notes.count; i++)
        found |= strstr(t.notes.items[i].sentence, words) != NULL;
    timing_free(&t);
    return found;
}

static void drift_and_outliers_are_told_apart(void **state)
{
    (void)state;
    assert_false(warns_of(0, 0, ""));
    assert_true(warns_of(0.005, 0, "slower than the first"));
    assert_true(warns_of(-0.005, 0, "warm up for longer"));
    assert_false(warns_of(0.005, 0, "outlier"));
    assert_true(warns_of(0, 2, "2 outliers in 60 calls"));
    assert_false(warns_of(0, 2, "Drift"));
}

static void each_call_is_timed_after_the_warm_up(void **state)
{
    work w = {.seconds = 0.002};
    (void)state;
    trainfit_result *r =
        timing_of(&w, NULL, "warmup=3 warmup-seconds=0 repeat=7 items=500 unit=atom flush-l2");
    assert_int_equal(w.calls, 10);
    assert_int_equal(trainfit_result_length(r, "samples_ms"), 7);
    assert_true(number_at(r, "min_ms") >= 2);
    assert_within(number_at(r, "mean_item_us"), number_at(r, "mean_ms") * 2, 1e-12);
    assert_string_equal(string_at(r, "clock"), "monotonic");
    assert_true(is_unknown(r, "energy_joules"));
    assert_non_null(strstr(trainfit_result_text(r, false), "µs per atom"));
    trainfit_result_free(r);

    r = timing_of(&w, NULL, "warmup=0 repeat=2");
    assert_int_equal(w.calls, 12);
    assert_true(is_unknown(r, "mean_item_us"));
    trainfit_result_free(r);
}

static void a_tolerance_goes_on_until_it_is_met_or_time_is_up(void **state)
{
    work w = {.seconds = 0.0005};
    (void)state;
    trainfit_result *r = timing_of(&w, NULL, "repeat=2 tolerance=1e-9 seconds=0.5");
    assert_true(integer_at(r, "repeat") > 2);
    assert_true(says(r, "warnings", "allow more seconds"));
    trainfit_result_free(r);
    r = timing_of(&w, NULL, "repeat=5 tolerance=0.5");
    assert_true(number_at(r, "ci95_high_ms") <= 1.5 * number_at(r, "mean_ms"));
    trainfit_result_free(r);
}

static void bad_counts_and_failing_steps(void **state)
{
    (void)state;
    assert_fails((work){0}, "warmup=-1", TRAINFIT_INVALID, "from 0 up");
    assert_fails((work){0}, "warmup-seconds=-1", TRAINFIT_INVALID, "warmup-seconds");
    assert_fails((work){0}, "warmup-seconds=inf", TRAINFIT_INVALID, "warmup-seconds");
    assert_fails((work){0}, "repeat=1", TRAINFIT_INVALID, "from 2 up");
    assert_fails((work){0}, "tolerance=0", TRAINFIT_INVALID, "never be met");
    assert_fails((work){0}, "device=mps", TRAINFIT_INVALID, "no 'mps'");
    assert_fails((work){.fails_at = 12}, "", TRAINFIT_STOPPED, "returned 7");

    trainfit_timer *timer = NULL;
    trainfit_result *result = NULL;
    assert_int_equal(trainfit_timer_open(NULL, NULL, &timer, NULL), TRAINFIT_OK);
    assert_int_equal(trainfit_timer_close(timer, &result, NULL), TRAINFIT_INVALID);
}

/* Launching takes no time here, so a clock that did not wait would give none. */
static void events_time_the_callers_stream(void **state)
{
    work w = {.seconds = 0.01, .stream = (void *)2, .on_gpu = true};
    (void)state;
    attach_gpu(H100, true);
    setenv("STANDIN_FAULTS", "reasons=32", 1);
    trainfit_result *r = timing_of(&w, w.stream, "repeat=21 flush-l2");
    assert_string_equal(string_at(r, "clock"), "cuda_events");
    assert_string_equal(string_at(r, "device"), "cuda:0");
    assert_string_equal(string_at(r, "peak_memory_source"), "device");
    assert_true(number_at(r, "min_ms") >= 10);
    assert_true(number_at(r, "min_ms") < 10.4); /* the flush alone takes 0.5 */
    assert_within(number_at(r, "call_energy_joules"),
                  number_at(r, "mean_power_watts") * number_at(r, "mean_ms") / 1e3, 1e-9);
    assert_true(says(r, "warnings", "slowed by heat"));
    assert_false(says(r, "warnings", "Other CUDA streams"));
    trainfit_result_free(r);

    r = timing_of(&w, NULL, "repeat=21");
    assert_true(number_at(r, "min_ms") < 1);
    assert_true(says(r, "warnings", "Other CUDA streams"));
    trainfit_result_free(r);

    r = timing_of(&w, NULL, "repeat=2 device=cpu");
    assert_string_equal(string_at(r, "clock"), "monotonic");
    trainfit_result_free(r);
    assert_int_equal(detach_gpu(), 0);
}

static void faults_of_the_gpu_are_named(void **state)
{
    (void)state;
    attach_gpu(H100, false);
    assert_fails((work){0}, "device=cuda", TRAINFIT_INVALID, "no CUDA context");
    attach_gpu(H100, true);
    assert_fails((work){0}, "device=cuda:1", TRAINFIT_INVALID, "context is on cuda:0");
    setenv("STANDIN_CUDA_FAULT", "cuCtxSynchronize", 1);
    assert_fails((work){.fails_at = 2}, "", TRAINFIT_IO, "cuCtxSynchronize failed");
    setenv("STANDIN_CUDA_FAULT", "cuEventSynchronize", 1);
    assert_fails((work){0}, "", TRAINFIT_IO, "cuEventSynchronize failed with CUDA_ERROR_LAUNCH");
    assert_int_equal(detach_gpu(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statistics_of_a_known_list),
        cmocka_unit_test(drift_and_outliers_are_told_apart),
        cmocka_unit_test(each_call_is_timed_after_the_warm_up),
        cmocka_unit_test(a_tolerance_goes_on_until_it_is_met_or_time_is_up),
        cmocka_unit_test(bad_counts_and_failing_steps),
        cmocka_unit_test(events_time_the_callers_stream),
        cmocka_unit_test(faults_of_the_gpu_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
