#include "machines.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/strings.h"

static trainfit_result *devices_with(const char *settings)
{
    trainfit_options *options = options_of("devices", "%s", settings);
    trainfit_result *found = NULL;
    assert_int_equal(trainfit_devices(options, &found, NULL), TRAINFIT_OK);
    trainfit_options_free(options);
    return found;
}

/* Checks "key=value" pairs of one device, between '|'; the value may be a number or null. */
static void assert_device(int index, const char *expected)
{
    trainfit_result *found = devices_with("");
    char pair[128];
    while (next_item(&expected, '|', pair, sizeof pair)) {
        char *value = strchr(pair, '=');
        char path[160];
        char got[128] = "null";
        double number = 0;
        snprintf(path, sizeof path, "devices.%d.%.*s", index, (int)(value - pair), pair);
        if (trainfit_result_number(found, path, &number))
            snprintf(got, sizeof got, "%.15g", number);
        else if (trainfit_result_string(found, path))
            copy_string(got, sizeof got, string_at(found, path));
        if (strcmp(got, value + 1) != 0)
            fail_msg("%s is %s, not %s", path, got, value + 1);
    }
    trainfit_result_free(found);
}

static void assert_noted(const char *list, const char *words)
{
    trainfit_result *found = devices_with("");
    assert_true(says(found, list, words));
    trainfit_result_free(found);
}

/* The NVML indices of the visible GPUs, as digits, which the stand-in puts in their UUIDs. */
static void assert_order(const char *expected)
{
    trainfit_result *found = devices_with("");
    char order[16] = "";
    for (size_t i = 0; i + 1 < trainfit_result_length(found, "devices"); i++) {
        char path[64];
        snprintf(path, sizeof path, "devices.%zu.uuid", i);
        order[i] = string_at(found, path)[7];
    }
    assert_string_equal(order, expected);
    trainfit_result_free(found);
}

static void nvidia_gpus_come_first_with_their_readings(void **state)
{
    (void)state;
    use_gpus(A100 "|" T4 "|Future GPU:65536:130", "");
    assert_device(
        0, "device=cuda:0|type=cuda|gpu=a100-sxm-80gb|precision=bf16|total_bytes=85899345920|"
           "used_bytes=1073741824|free_bytes=84406173696|utilization_percent=90|temperature_c=60");
    assert_device(1, "device=cuda:1|name=Tesla T4|precision=fp16");
    assert_device(2, "gpu=null|precision=bf16");
    assert_device(3, "device=cpu|precision=fp32");

    trainfit_result *found = devices_with("device=cuda:1 precision=fp32");
    assert_string_equal(string_at(found, "selected"), "cuda:1");
    assert_string_equal(string_at(found, "devices.1.precision"), "fp32");
    trainfit_result_free(found);
    assert_refused("gpt2 device=mps", "use one of cuda:0, cuda:1, cuda:2, cpu");
}

static void cuda_visible_devices_is_read_as_cuda_reads_it(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},       {"-1", ""},          {"junk", ""},
        {"2,1", "21"},  {"0,2,-1,1", "02"},  {"0,7,1", "0"},
        {"0,1,0", ""},  {"1gpu2, +2", "12"}, {"GPU-aa02,GPU-aa00", "20"},
        {"GPU-aa", ""}, {"1,GPU-aa00", "1"}, {"GPU-aa01,0", "1"},
        {"0,,1", "0"},  {"MIG-nothing", ""},
    };
    use_gpus(A100 "|" A100 "|" A100, "");
    assert_order("012");
    for (size_t i = 0; i < COUNT(cases); i++) {
        setenv("CUDA_VISIBLE_DEVICES", cases[i][0], 1);
        assert_order(cases[i][1]);
    }
    use_gpus(A100 "|" A100 "|" A100, "denied");
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    assert_order("1");
}

static void unlike_gpus_take_cudas_order_without_starting_it_here(void **state)
{
    (void)state;
    use_gpus(T4 "|" A100, "");
    assert_order("01");
    assert_noted("assumptions", "CUDA_DEVICE_ORDER");
    setenv("STANDIN_CUDA_ORDER", "10", 1);
    assert_order("10");
    assert_null(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
    assert_order("01");
}

static void a_mig_slice_is_not_the_whole_card(void **state)
{
    (void)state;
    static const char *const names[] = {"MIG-aa000200",
                                        "MIG-GPU-aa000000-0000-0000-0000-0000000000ff/8/0,1"};
    use_gpus(A100 "|" A100, "mig");
    assert_device(0,
                  "uuid=MIG-aa000100-0000-0000-0000-0000000000ff|gpu=null|total_bytes=10200547328|"
                  "power_watts=null|utilization_percent=null|precision=bf16");
    assert_device(1, "device=cpu");
    for (size_t i = 0; i < COUNT(names); i++) {
        setenv("CUDA_VISIBLE_DEVICES", names[i], 1);
        assert_device(0, "uuid=MIG-aa000200-0000-0000-0000-0000000000ff");
    }
}

static void a_driver_fault_costs_only_what_it_touches(void **state)
{
    (void)state;
    use_gpus(A100, "wsl|new-temperature");
    assert_device(0, "used_bytes=1493172224|free_bytes=84406173696|temperature_c=60");
    use_gpus(A100, "no-memory");
    assert_device(0, "total_bytes=null|utilization_percent=90|gpu=a100-sxm-80gb");
    use_gpus("NVIDIA GB10:0:121", "no-memory");
    put_text_file("proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 600 kB\n");
    assert_device(0, "total_bytes=1024000|free_bytes=614400|gpu=gb10");
    use_gpus(A100 "|" A100 "|" A100, "lost=1e-9");
    assert_device(1, "device=cuda:1|name=null|free_bytes=null");
    assert_device(2, "device=cuda:2|temperature_c=64");
    use_gpus("NVIDIA GH200 480GB:97871:90", "module");
    assert_noted("warnings", "includes the CPU");
    use_gpus(A100, "init=18");
    assert_device(0, "device=cpu");
    assert_noted("warnings", "different versions");
}

static void amd_gpus_follow_rocms_order_and_variables(void **state)
{
    (void)state;
    use_machine("amd");
    assert_device(
        0, "device=cuda:0|type=rocm|gpu=mi300x|uuid=GPU-5f3c1a2b4d6e7f80|free_bytes=200000000000|"
           "power_watts=612|temperature_c=74|utilization_percent=97|precision=bf16");
    assert_device(1, "gpu=mi250x-gcd|power_watts=null");
    assert_device(2,
                  "name=AMD GPU 1002:744c|gpu=null|power_watts=55|temperature_c=41|precision=bf16");
    assert_device(3, "device=cpu");

    setenv("ROCR_VISIBLE_DEVICES", "2,1", 1);
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    assert_device(0, "power_watts=55");
    setenv("HIP_VISIBLE_DEVICES", "1", 1);
    assert_device(0, "device=cuda:0|gpu=mi250x-gcd");
    setenv("ROCR_VISIBLE_DEVICES", "GPU-5f3c1a2b4d6e7f80", 1);
    assert_device(0, "device=cpu");

    use_machine("amd"); /* as an APU, which may also use the host's memory */
    put_file("sys/class/drm/card0/device/gpu_metrics", (unsigned char[]){120, 0, 2, 1}, 4);
    put_text_file("sys/class/drm/card0/device/mem_info_gtt_total", "541940736");
    put_text_file("sys/class/drm/card0/device/mem_info_gtt_used", "0");
    assert_device(2, "total_bytes=22000000000|free_bytes=21000000000");
}

static void intel_jetson_and_apple_are_found(void **state)
{
    (void)state;
    use_machine("intel");
    assert_device(
        0, "device=xpu:0|gpu=arc-b580|used_bytes=2147483648|free_bytes=null|temperature_c=58");
    assert_device(1, "device=xpu:1|name=Intel GPU 8086:56a0|temperature_c=44|total_bytes=null");
    use_machine("jetson");
    assert_device(0,
                  "device=cuda:0|gpu=jetson-agx-orin-64gb|power_watts=24|utilization_percent=87.5|"
                  "temperature_c=47.5|free_bytes=61440000000|precision=bf16");
    put_text_file("proc/device-tree/model", "NVIDIA Jetson Orin Nano Developer Kit");
    assert_device(0, "gpu=null|precision=bf16");
    use_machine("jetson-nano");
    assert_device(0, "gpu=null|power_watts=2.5|precision=fp16");
    use_machine("apple");
    assert_device(0, "device=mps|gpu=apple-m3-max|total_bytes=68719476736|free_bytes=51539607552|"
                     "power_watts=null|precision=fp16");
}

static void the_cpu_stays_within_its_cgroup(void **state)
{
    (void)state;
    use_machine("container");
    assert_device(
        0, "name=Example CPU @ 3.00GHz|cores=4|total_bytes=8589934592|free_bytes=6442450944");
    use_machine("container-v1");
    assert_device(0, "cores=11|total_bytes=4294967296|free_bytes=3221225472");
    use_machine(NULL);
    assert_device(0, "device=cpu|cores=null|free_bytes=null");
}

static void a_plan_judges_against_what_is_free_now(void **state)
{
    (void)state;
    use_gpus(A100 "|Future GPU:8192:120", "");
    trainfit_result *plan = plan_of("gpt2");
    assert_string_equal(string_at(plan, "fit.gpu"), "a100-sxm-80gb");
    assert_int_equal(integer_at(plan, "fit.usable_bytes"), (81920 - 1424 - 512) * MIB);
    assert_true(says(plan, "assumptions", "free now on cuda:0"));
    trainfit_result_free(plan);
    assert_int_equal(planned_integer("fit.usable_bytes", "gpt2 gpu=a100"),
                     (81920 - 881 - 512) * MIB);

    plan = plan_of("gpt2 device=cuda:1");
    assert_string_equal(string_at(plan, "fit.verdict"), "fits");
    assert_true(is_unknown(plan, "speed.step_seconds"));
    trainfit_result_free(plan);

    use_machine("apple");
    plan = plan_of("gpt2 method=lora");
    assert_string_equal(string_at(plan, "job.precision"), "fp16");
    assert_non_null(strstr(trainfit_result_text(plan, false), "FITS (approximate)"));
    trainfit_result_free(plan);

    use_machine("container");
    assert_int_equal(planned_integer("fit.usable_bytes", "gpt2 gpu=cpu"), 6 * GIB);
    plan = plan_of("gpt2");
    assert_true(is_unknown(plan, "fit.verdict"));
    trainfit_result_free(plan);
}

/* -1 if it is refused. */
static int64_t items(const char *settings)
{
    trainfit_options *options = NULL;
    trainfit_result *result = NULL;
    int64_t count = -1;
    if (try_options("budget", settings, &options, NULL) == TRAINFIT_OK &&
        trainfit_budget(options, &result, NULL) == TRAINFIT_OK)
        count = integer_at(result, "items");
    trainfit_result_free(result);
    trainfit_options_free(options);
    return count;
}

static void a_budget_never_promises_more_than_fits(void **state)
{
    (void)state;
    use_gpus(T4, "");
    assert_int_equal(items("weights=4GiB per-item=1200MiB"),
                     5); /* (13,936 × 0.8 - 4,096) / 1,200 */
    assert_int_equal(items("weights=4G per-item=1G free=10G safety=0.7"), 3);
    assert_int_equal(items("weights=4G per-item=1G free=6.3G min=8"), 1);
    assert_int_equal(items("weights=4G per-item=1G free=0"), 0);
    assert_int_equal(items("weights=0 per-item=1 free=1T"), 64);
    assert_int_equal(items("weights=0 per-item=1 free=1T max=2"), 2);
    assert_int_equal(items("weights=4G per-item=0"), -1);
    assert_int_equal(items("per-item=1G"), -1);
    assert_int_equal(items("weights=4G per-item=1G safety=80"), -1);
    assert_int_equal(items("weights=4G per-item=1G min=9 max=8"), -1);
    use_gpus(T4, "no-memory");
    assert_int_equal(items("weights=400G per-item=1G"), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nvidia_gpus_come_first_with_their_readings),
        cmocka_unit_test(cuda_visible_devices_is_read_as_cuda_reads_it),
        cmocka_unit_test(unlike_gpus_take_cudas_order_without_starting_it_here),
        cmocka_unit_test(a_mig_slice_is_not_the_whole_card),
        cmocka_unit_test(a_driver_fault_costs_only_what_it_touches),
        cmocka_unit_test(amd_gpus_follow_rocms_order_and_variables),
        cmocka_unit_test(intel_jetson_and_apple_are_found),
        cmocka_unit_test(the_cpu_stays_within_its_cgroup),
        cmocka_unit_test(a_plan_judges_against_what_is_free_now),
        cmocka_unit_test(a_budget_never_promises_more_than_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
