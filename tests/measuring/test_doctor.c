/* What `doctor` finds on stand-in machines. test_hub.py checks that it keeps secrets and is quiet.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/system/loader.h"
#include "machines.h"

/* `words` are in the check's detail or its remedy. */
static void assert_check(const char *name, const char *state, const char *words)
{
    trainfit_result *result = NULL;
    assert_int_equal(trainfit_doctor(&result, NULL), TRAINFIT_OK);
    char found[2048] = "";
    for (size_t i = 0; i < trainfit_result_length(result, "checks"); i++) {
        const char *values[4];
        static const char *const keys[] = {"name", "state", "detail", "remedy"};
        for (size_t k = 0; k < COUNT(keys); k++) {
            char path[64];
            snprintf(path, sizeof path, "checks.%zu.%s", i, keys[k]);
            values[k] = trainfit_result_string(result, path);
        }
        assert_true(*values[2] && (values[3] || strcmp(values[1], "failed") != 0));
        if (strcmp(values[0], name) == 0)
            snprintf(found, sizeof found, "%s: %s; %s", values[1], values[2],
                     values[3] ? values[3] : "");
    }
    trainfit_result_free(result);
    if (strncmp(found, state, strlen(state)) != 0 || !strstr(found, words))
        fail_msg("%s should be %s with '%s', and is %s", name, state, words, found);
}

static void nvidias_libraries_give_their_own_reasons(void **state)
{
    (void)state;
    use_gpus(A100 "|" A100, "");
    assert_check("nvml", "ok", "A100-SXM4-80GB and 1 more, with driver 580.95.05");
    assert_check("cuda", "failed", "libcuda.so.1: CUDA's start-up failed with an error (34)");
    assert_check("cublas", "ok", "driver/libcublas.so.12");
    setenv("STANDIN_CUDA_ORDER", "01", 1);
    assert_check("cuda", "ok", "shows 2 GPUs");
    setenv("CUDA_VISIBLE_DEVICES", "7", 1);
    assert_check("nvml", "off", "CUDA_VISIBLE_DEVICES='7'");
    use_gpus(T4, "init=18");
    assert_check("nvml", "failed", "(NVML error 18); reboot");
    use_gpus(T4, "init=9");
    assert_check("nvml", "failed", "modprobe nvidia");
    use_gpus(T4, "denied");
    assert_check("nvml", "failed", "/dev/nvidia");
    use_gpus("", "");
    assert_check("nvml", "absent", "no GPU is reported");
}

static void other_back_ends_say_what_they_saw(void **state)
{
    (void)state;
    use_machine("amd");
    assert_check("amdgpu", "ok", "and 2 more");
    assert_check("intel", "absent", "no card of this vendor");
    setenv("HIP_VISIBLE_DEVICES", "9", 1);
    assert_check("amdgpu", "off", "HIP_VISIBLE_DEVICES");
    use_machine(NULL);
    assert_check("amdgpu", "absent", "No such file");
    assert_check("cpu", "failed", "/proc");
    put_text_file("sys/bus/pci/devices/0000:03:00.0/vendor", "0x1002\n");
    put_text_file("sys/bus/pci/devices/0000:03:00.0/class", "0x038000\n");
    assert_check("amdgpu", "failed", "modprobe amdgpu");
    put_text_file("sys/class/drm/card0/device/vendor", "0x1002\n");
    put_text_file("sys/class/kfd/kfd/topology/nodes/0/properties", "drm_render_minor 0\n");
    assert_check("amdgpu", "failed", "/dev/kfd");
    use_machine("intel");
    assert_check("intel", "ok", "");
    use_machine("apple");
    assert_check("apple", "ok", "Apple M");
    use_machine("jetson");
    assert_check("jetson", "ok", "Orin");
    assert_check("nvml", "absent", "Jetson");
}

static void the_hosts_counters_and_libraries_are_tried(void **state)
{
    (void)state;
    use_machine("container");
    assert_check("cpu", "ok", "Example CPU");
    assert_check("rapl", "ok", "powercap");
    assert_check("openblas", "ok", "OpenBLAS 0.");
    assert_check("libcurl", "ok", "libcurl");
    remove(machine_path("sys/class/powercap/intel-rapl:0/energy_uj"));
    assert_check("rapl", "failed", "intel-rapl:0/energy_uj: No such file");
    use_machine(NULL);
    assert_check("rapl", "absent", "no counter");
}

static void the_hub_and_its_caches_follow_the_environment(void **state)
{
    (void)state;
    use_machine(NULL);
    setenv("HF_HUB_OFFLINE", "1", 1);
    assert_check("hub", "off", "HF_HUB_OFFLINE is set");
    unsetenv("HF_HUB_OFFLINE");
    unsetenv("TRANSFORMERS_OFFLINE");
    setenv("HF_ENDPOINT", "127.0.0.1", 1);
    assert_check("hub", "failed", "HF_ENDPOINT is not a URL");

    unsetenv("HF_HUB_CACHE");
    unsetenv("HUGGINGFACE_HUB_CACHE");
    setenv("HF_HOME", machine_path("home"), 1);
    assert_check("hub-cache", "absent", "home/hub: No such file");
    assert_check("downloads", "ok", "home/assets/trainfit");
    put_text_file("home/hub/models--a--b/refs/main", "");
    put_text_file("home/assets", "");
    assert_check("hub-cache", "ok", "1 model in");
    assert_check("downloads", "failed", "Not a directory");
}

static void a_broken_library_is_named_before_a_missing_one(void **state)
{
    (void)state;
    char names[512];
    trainfit_error why;
    assert_null(load_library("", "libnone.so.1|/none/libnone.so", &why));
    assert_true(says_not_installed(why.message, "libnone.so.1"));
    put_text_file("libbroken.so", "not a library");
    snprintf(names, sizeof names, "libnone.so.1|%s|/none/libnone.so", machine_path("libbroken.so"));
    assert_null(load_library("", names, &why));
    assert_non_null(strstr(why.message, "libbroken.so"));
    assert_false(says_not_installed(why.message, names));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nvidias_libraries_give_their_own_reasons),
        cmocka_unit_test(other_back_ends_say_what_they_saw),
        cmocka_unit_test(the_hosts_counters_and_libraries_are_tried),
        cmocka_unit_test(the_hub_and_its_caches_follow_the_environment),
        cmocka_unit_test(a_broken_library_is_named_before_a_missing_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
