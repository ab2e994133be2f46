/* The monitor's thread and regions, against the stand-in driver. */
#include "machines.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/system/clock.h"
#include "standin/curve.h"

static trainfit_monitor *start(const char *settings)
{
    trainfit_options *options = options_of("run", "%s", settings);
    trainfit_monitor *monitor = NULL;
    assert_int_equal(trainfit_monitor_start(options, &monitor, NULL), TRAINFIT_OK);
    trainfit_options_free(options);
    return monitor;
}

static trainfit_result *stop(trainfit_monitor *monitor)
{
    trainfit_result *result = NULL;
    assert_int_equal(trainfit_monitor_stop(monitor, &result, NULL), TRAINFIT_OK);
    return result;
}

static trainfit_region *begin(trainfit_monitor *monitor, const char *name)
{
    trainfit_region *region = NULL;
    assert_int_equal(trainfit_region_begin(monitor, name, &region, NULL), TRAINFIT_OK);
    return region;
}

static trainfit_result *end(trainfit_region *region)
{
    trainfit_result *result = NULL;
    assert_int_equal(trainfit_region_end(region, &result, NULL), TRAINFIT_OK);
    return result;
}

static trainfit_result *measure(double seconds, const char *settings)
{
    trainfit_monitor *monitor = start(settings);
    sleep_for(seconds);
    return stop(monitor);
}

static bool flag_at(const trainfit_result *result, const char *path)
{
    bool value = false;
    assert_true(trainfit_result_boolean(result, path, &value));
    return value;
}

static void energy_follows_the_curve(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "counter"}, {"no-counter", "trapezoid"}, {"reset=1", "counter"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        use_gpus(A100, cases[i][0]);
        trainfit_monitor *monitor = start("");
        trainfit_region *region = begin(monitor, "step");
        double from = clock_seconds(CLOCK_MONOTONIC);
        sleep_for(2);
        trainfit_result *used = end(region);
        double exact =
            curve_joules(0, from + number_at(used, "duration_seconds")) - curve_joules(0, from);
        assert_within(number_at(used, "energy_joules"), exact,
                      0.01 + COUNTER_STEP_SECONDS * 300 / exact);
        assert_string_equal(string_at(used, "devices.0.energy_method"), cases[i][1]);
        assert_int_equal(trainfit_result_length(used, "warnings"), 0);
        trainfit_result_free(used);
        trainfit_monitor_stop(monitor, NULL, NULL);
    }
}

static void totals_cover_the_visible_gpus(void **state)
{
    (void)state;
    use_gpus(A100 "|" A100 "|" A100, "reasons=68");
    setenv("CUDA_VISIBLE_DEVICES", "2,0", 1);
    trainfit_result *used = measure(0.2, "energy-price=0.3 carbon-intensity=400");
    double joules =
        number_at(used, "devices.0.energy_joules") + number_at(used, "devices.1.energy_joules");
    assert_int_equal(trainfit_result_length(used, "devices"), 2);
    assert_within(number_at(used, "energy_joules"), joules, 1e-12);
    assert_int_equal(integer_at(used, "peak_memory_bytes"), 4 * GIB);
    assert_int_equal(integer_at(used, "mean_memory_bytes"), 4 * GIB);
    assert_within(number_at(used, "mean_utilization_percent"), 80, 1e-12);
    assert_within(number_at(used, "peak_temperature_c"), 62, 1e-12);
    assert_within(number_at(used, "throttled_seconds"), number_at(used, "duration_seconds"), 1e-9);
    assert_within(number_at(used, "cost"), joules / 3.6e6 * 0.3, 1e-12);
    assert_within(number_at(used, "co2_grams"), joules / 3.6e6 * 400, 1e-12);
    assert_false(flag_at(used, "partial"));
    trainfit_result_free(used);

    use_gpus(A100 "|" A100, "reasons=5"); /* idle, and at the power limit */
    used = measure(0.1, "device=cuda:1");
    assert_int_equal(trainfit_result_length(used, "devices"), 1);
    assert_true(number_at(used, "throttled_seconds") == 0 &&
                number_at(used, "power_capped_seconds") > 0);
    trainfit_result_free(used);
}

static void regions_nest_and_overlap(void **state)
{
    (void)state;
    use_gpus(A100, "no-counter");
    trainfit_monitor *monitor = start("interval=3600s");
    trainfit_region *outer = begin(monitor, "outer");
    trainfit_region *first = begin(monitor, "part");
    sleep_for(0.02);
    trainfit_region *second = begin(monitor, "part");
    trainfit_result *results[3] = {end(first)};
    sleep_for(0.02);
    results[1] = end(second);
    results[2] = end(outer);
    begin(monitor, "left open");
    assert_int_equal(integer_at(results[0], "samples"), 3);
    assert_int_equal(integer_at(results[2], "samples"), 6);
    assert_string_equal(string_at(results[2], "region"), "outer");
    assert_true(number_at(results[2], "energy_joules") > number_at(results[1], "energy_joules"));

    trainfit_result *whole = stop(monitor);
    assert_int_equal(integer_at(whole, "regions.0.count"), 2);
    assert_within(number_at(whole, "regions.0.energy_joules"),
                  number_at(results[0], "energy_joules") + number_at(results[1], "energy_joules"),
                  1e-12);
    trainfit_result_free(whole);
    for (size_t i = 0; i < COUNT(results); i++)
        trainfit_result_free(results[i]);
}

static void doubts_are_said(void **state)
{
    (void)state;
    use_gpus(A100, "");
    trainfit_monitor *monitor = start("");
    trainfit_result *used = end(begin(monitor, "short"));
    assert_true(number_at(used, "energy_joules") > 0); /* though the counter has not moved */
    assert_true(number_at(used, "duration_seconds") >= 1 || says(used, "warnings", "too short"));
    trainfit_result_free(used);
    trainfit_monitor_stop(monitor, NULL, NULL);

    use_gpus(A100, "wrong-counter");
    used = measure(1.2, "");
    assert_true(says(used, "warnings", "disagree"));
    trainfit_result_free(used);
}

static void faults_make_the_total_partial(void **state)
{
    (void)state;
    use_gpus(A100 "|" A100, "lost=0.5");
    trainfit_result *used = measure(1, "");
    assert_true(flag_at(used, "partial") && flag_at(used, "devices.1.partial"));
    assert_false(flag_at(used, "devices.0.partial"));
    assert_true(number_at(used, "devices.1.duration_seconds") <= 0.5);
    assert_true(says(used, "warnings", "cuda:1 stopped answering"));
    trainfit_result_free(used);

    use_gpus(A100, "flaky=4"); /* the first sample is the third call */
    used = measure(0.2, "");
    assert_true(flag_at(used, "partial") && number_at(used, "energy_joules") > 0);
    trainfit_result_free(used);
}

static void other_processes_are_told_from_ours(void **state)
{
    (void)state;
    static const struct {
        const char *faults;
        int shared; /* -1 for unknown */
    } cases[] = {{"own", 0}, {"own|others=40", 1}, {"others=1", -1}, {"own|others=1|r535", -1}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        use_gpus(A100, cases[i].faults);
        trainfit_result *used = measure(0, "");
        bool shared = false;
        bool known = trainfit_result_boolean(used, "devices.0.shared", &shared);
        assert_int_equal(known ? shared : -1, cases[i].shared);
        assert_int_equal(says(used, "warnings", "Other processes shared cuda:0"), shared);
        trainfit_result_free(used);
    }
}

static void with_no_gpu_the_hosts_figures_remain(void **state)
{
    (void)state;
    use_machine("container");
    trainfit_monitor *monitor = start("interval=3600s");
    put_text_file("sys/class/powercap/intel-rapl:0/energy_uj", "467000000"); /* it has wrapped */
    put_text_file("sys/class/powercap/intel-rapl:0:1/energy_uj", "51000000");
    put_text_file("sys/class/powercap/intel-rapl:0:0/energy_uj", "700000000");
    put_text_file("sys/class/powercap/intel-rapl:1/energy_uj", "2000000000");
    put_text_file("sys/class/powercap/intel-rapl-mmio:0/energy_uj", "1000000000");
    trainfit_result *used = stop(monitor);
    assert_within(number_at(used, "host.energy_joules"), 1050, 1e-9);
    assert_true(integer_at(used, "host.peak_memory_bytes") > MIB);
    assert_true(number_at(used, "host.cpu_seconds") > 0);
    assert_true(is_unknown(used, "energy_joules") && is_unknown(used, "peak_power_watts"));
    assert_false(flag_at(used, "partial"));
    trainfit_result_free(used);
}

static void amd_and_intel_counters_are_read(void **state)
{
    (void)state;
    use_machine("amd");
    unsigned char metrics[120] = {120, 0, 1, 3, [26] = 1};
    put_file("sys/class/drm/card1/device/gpu_metrics", metrics, sizeof metrics);
    trainfit_monitor *monitor = start("interval=3600s device=cuda:0");
    metrics[26] = 101; /* 100 × 65,536 counts more */
    put_file("sys/class/drm/card1/device/gpu_metrics", metrics, sizeof metrics);
    trainfit_result *used = stop(monitor);
    assert_within(number_at(used, "energy_joules"), 100, 1e-4);
    trainfit_result_free(used);

    use_machine("intel");
    monitor = start("interval=3600s device=xpu:0");
    put_text_file("sys/class/drm/card1/device/hwmon/hwmon3/energy2_input", "25000000");
    put_text_file("proc/77/fdinfo/5", "drm-client-id:\t3\ndrm-pdev:\t0000:03:00.0\ndrm-cycles-ccs:"
                                      "\t850\ndrm-total-cycles-ccs:\t2000");
    sleep_for(0.15);
    used = stop(monitor);
    assert_within(number_at(used, "energy_joules"), 20, 1e-9);
    assert_within(number_at(used, "peak_utilization_percent"), 75, 1e-9);
    trainfit_result_free(used);
}

static void *begin_and_end_regions(void *monitor)
{
    for (int i = 0; i < 100; i++) {
        trainfit_region *region = NULL;
        if (trainfit_region_begin(monitor, "step", &region, NULL) == TRAINFIT_OK)
            trainfit_region_end(region, NULL, NULL);
        sleep_for(0.0005);
    }
    return NULL;
}

static void threads_share_a_monitor(void **state)
{
    (void)state;
    use_gpus(A100 "|" A100, "");
    trainfit_options *options =
        options_of("run", "interval=1ms record=%s", machine_path("threads.jsonl"));
    trainfit_monitor *monitor = NULL;
    assert_int_equal(trainfit_monitor_start(options, &monitor, NULL), TRAINFIT_OK);
    trainfit_options_free(options);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, begin_and_end_regions, monitor), 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    trainfit_result *live = stop(monitor);
    trainfit_result *stored = NULL;
    assert_int_equal(
        trainfit_report((const char *[]){string_at(live, "record"), NULL}, NULL, &stored, NULL),
        TRAINFIT_OK);
    assert_int_equal(integer_at(live, "regions.0.count"), 400);
    assert_int_equal(integer_at(stored, "regions.0.count"), 400);
    static const char *const same[] = {"energy_joules",    "duration_seconds", "samples",
                                       "mean_power_watts", "peak_power_watts", "peak_memory_bytes",
                                       "host.cpu_seconds"};
    for (size_t i = 0; i < COUNT(same); i++)
        assert_within(number_at(stored, same[i]), number_at(live, same[i]), 1e-4);
    trainfit_result_free(live);
    trainfit_result_free(stored);
}

static void a_forked_child_is_refused_and_does_not_hang(void **state)
{
    (void)state;
    use_gpus(A100, "");
    trainfit_monitor *monitor = start("interval=3600s");
    sleep_for(0.05);
    pid_t child = fork();
    if (child == 0) {
        trainfit_region *region = NULL;
        _exit(trainfit_region_begin(monitor, "x", &region, NULL) != TRAINFIT_INVALID ||
              trainfit_monitor_stop(monitor, NULL, NULL) != TRAINFIT_INVALID);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    trainfit_result_free(stop(monitor));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(energy_follows_the_curve),
        cmocka_unit_test(totals_cover_the_visible_gpus),
        cmocka_unit_test(regions_nest_and_overlap),
        cmocka_unit_test(doubts_are_said),
        cmocka_unit_test(faults_make_the_total_partial),
        cmocka_unit_test(other_processes_are_told_from_ours),
        cmocka_unit_test(with_no_gpu_the_hosts_figures_remain),
        cmocka_unit_test(amd_and_intel_counters_are_read),
        cmocka_unit_test(threads_share_a_monitor),
        cmocka_unit_test(a_forked_child_is_refused_and_does_not_hang),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
