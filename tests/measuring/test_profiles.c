/* Calibration of the machine, and plans from what it writes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

#include "hardware/profile.h"
#include "host/local/local.h"
#include "standin/queue.h"
#include "standin_gpu.h"
#include "support.h"

static bool clock_is_simulated;

/* Takes the C library's place, for the stand-in driver too. Simulated time moves only when it is
 * read, so no load on the machine can stretch a call or use up a calibration's seconds. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *out)
{
    static long microseconds;
    struct timeval now = {microseconds / 1000000, microseconds % 1000000};
    (void)clock;
    microseconds++;
    if (!clock_is_simulated)
        gettimeofday(&now, NULL);
    *out = (struct timespec){now.tv_sec, now.tv_usec * 1000};
    return 0;
}

typedef struct {
    double done, stop_at;
} watcher;

static int watch(void *context, double done, const char *doing)
{
    watcher *w = context;
    assert_true(done >= w->done && done <= 1 && *doing);
    w->done = done;
    return done > w->stop_at;
}

static trainfit_status calibrate(const char *words, watcher *w, trainfit_error *err)
{
    trainfit_options *options = NULL;
    trainfit_result *result = NULL;
    trainfit_status status = try_options("calibrate", words, &options, err);
    if (status == TRAINFIT_OK)
        status = trainfit_options_set(options, "output", scratch_file("%s", ""), err);
    if (status == TRAINFIT_OK)
        status = trainfit_calibrate(options, watch, w, &result, err);
    trainfit_options_free(options);
    trainfit_result_free(result);
    return status;
}

static const char *profile_path(void)
{
    static char path[64];
    if (!*path)
        snprintf(path, sizeof path, "%s", scratch_file("%s", ""));
    return path;
}

static void a_gpu_outside_the_catalogue_gets_a_speed(void **state)
{
    watcher w = {.stop_at = 1};
    profile p = {0};
    const char *path = profile_path();
    (void)state;
    attach_gpu("NVIDIA Unheard Of:40960:90", false);
    clock_is_simulated = true;
    trainfit_status status = calibrate("seconds=4", &w, NULL);
    clock_is_simulated = false;
    assert_int_equal(status, TRAINFIT_OK);
    assert_int_equal(detach_gpu(), 0);
    assert_true(w.done == 1);

    assert_int_equal(profile_read(&local_host, path, &p, NULL), TRAINFIT_OK);
    const char *const types[] = {"fp64", "fp32", "tf32", "bf16"};
    for (size_t i = 0; i < COUNT(types); i++) {
        const matmul_rate *best = best_matmul(&p, types[i]);
        double flops = 2.0 * (double)(best->m * best->n * best->k);
        double seconds = STANDIN_KERNEL_SECONDS + flops / ldexp(STANDIN_FP32_FLOPS, (int)i - 1);
        assert_true(flops == 2.0 * 8192 * 8192 * 8192);
        assert_within(best->flops_per_second, flops / seconds, 0.01);
    }
    assert_within(p.streams[p.stream_count - 1].bytes_per_second, STANDIN_BANDWIDTH, 0.01);
    assert_within(p.launch_seconds, STANDIN_KERNEL_SECONDS, 0.01);
    assert_string_equal(p.library, "cuBLAS 12.8.4");
    profile_free(&p);

    trainfit_result *plan = plan_of("gpt2 profile=%s steps=10", path);
    assert_string_equal(string_at(plan, "fit.gpu"), "NVIDIA Unheard Of");
    assert_string_equal(string_at(plan, "fit.verdict"), "fits");
    assert_true(number_at(plan, "speed.step_seconds") > 0 &&
                number_at(plan, "speed.energy_joules") > 0);
    assert_true(is_unknown(plan, "speed.mfu"));
    trainfit_result_free(plan);
}

static void the_cpu_is_measured_with_openblas(void **state)
{
    watcher w = {.stop_at = 1};
    (void)state;
    assert_int_equal(calibrate("seconds=2", &w, NULL), TRAINFIT_OK);
    trainfit_result *plan = plan_of("mlp:7,256,4 gpu=cpu profile=%s batch=64", profile_path());
    assert_true(number_at(plan, "speed.step_seconds") > 0);
    assert_true(says(plan, "assumptions", "OpenBLAS"));
    trainfit_result_free(plan);
    plan = plan_of("mlp:7,256,4 precision=bf16 profile=%s", profile_path());
    assert_true(is_unknown(plan, "speed.step_seconds"));
    assert_true(says(plan, "warnings", "no rate for bf16"));
    trainfit_result_free(plan);
}

static void failures_write_nothing(void **state)
{
    trainfit_error err;
    (void)state;
    assert_int_equal(calibrate("blas=no-such.so", &(watcher){0}, &err), TRAINFIT_INVALID);
    assert_non_null(strstr(err.message, "install OpenBLAS"));
    assert_int_equal(calibrate("blas=libm.so.6", &(watcher){0}, &err), TRAINFIT_INVALID);
    attach_gpu("Tesla T4:15360:75", false);
    assert_int_equal(calibrate("seconds=1", &(watcher){.stop_at = 0.2}, &err), TRAINFIT_STOPPED);
    setenv("STANDIN_CUDA_FAULT", "cuMemcpyHtoD_v2", 1);
    assert_int_equal(calibrate("seconds=1", &(watcher){.stop_at = 1}, &err), TRAINFIT_IO);
    assert_int_equal(detach_gpu(), 0);

    char *text = text_in(profile_path());
    assert_string_equal(text, "");
    free(text);
}

static void rates_are_interpolated_in_logarithms(void **state)
{
    matmul_rate grid[] = {
        {"fp32", 16, 16, 16, 1e9}, {"fp32", 64, 16, 16, 4e9}, {"fp64", 64, 64, 64, 7}};
    profile p = {
        .matmuls = grid, .matmul_count = 3, .streams = {{100, 8e9}, {400, 2e9}}, .stream_count = 2};
    (void)state;
    assert_within(matmul_rate_at(&p, "fp32", 32, 16, 16), 2e9, 1e-9);
    assert_within(matmul_rate_at(&p, "fp32", 1e6, 16, 16), 4e9, 1e-9);
    assert_within(matmul_rate_at(&p, "fp32", 64, 64, 64), 4e9, 1e-9);
    assert_within(matmul_rate_at(&p, "fp32", 16, 4, 16), 0.25e9, 1e-9);
    assert_true(isnan(matmul_rate_at(&p, "bf16", 16, 16, 16)));
    assert_within(stream_rate_at(&p, 200), 4e9, 1e-9);
    assert_within(stream_rate_at(&p, 1e9), 2e9, 1e-9);
}

static const char *written_profile(int version, const char *rate)
{
    return scratch_file(
        "{\"format\": \"trainfit-profile\", \"version\": %d, \"device\": \"cuda:0\", \"gpu\": "
        "\"h100-sxm\", \"architecture\": \"hopper\", \"launch_seconds\": 1e-9, "
        "\"round_trip_seconds\": 1e-9, \"bandwidth\": [{\"bytes\": 1, \"bytes_per_second\": "
        "1e18}], "
        "\"matmul\": [{\"dtype\": \"bf16\", \"m\": 1, \"n\": 1, \"k\": 1, \"flops_per_second\": "
        "%s}]}",
        version, rate);
}

static void a_plan_runs_at_the_profiles_rates(void **state)
{
    char request[160];
    (void)state;
    trainfit_result *plan =
        plan_of("mlp:4096,4096,4096 batch=4096 gpu=h100 profile=%s", written_profile(1, "1e12"));
    assert_within(number_at(plan, "speed.step_seconds"),
                  number_at(plan, "compute.matmul_flops") / 1e12, 1e-3);
    trainfit_result_free(plan);

    snprintf(request, sizeof request, "gpt2 profile=%s gpu=t4", profile_path());
    assert_refused(request, "a profile of h100-sxm, not of t4");
    *strrchr(request, ' ') = '\0';
    written_profile(2, "1e12");
    assert_refused(request, "version 2 of trainfit-profile is newer");
    written_profile(1, "0");
    assert_refused(request, "flops_per_second is 0");
    scratch_file("{\"model_type\": \"llama\"}");
    assert_refused(request, "not a profile");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_outside_the_catalogue_gets_a_speed),
        cmocka_unit_test(the_cpu_is_measured_with_openblas),
        cmocka_unit_test(failures_write_nothing),
        cmocka_unit_test(rates_are_interpolated_in_logarithms),
        cmocka_unit_test(a_plan_runs_at_the_profiles_rates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
