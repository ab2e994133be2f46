/* Device lists, GPU names and the text of /sys and /proc. Each line is "name = text": a variable
 * below, "gpu" for a name to resolve, or the end of the path of one of the machine's files.
 * The options say what is asked: a plan with gpu=auto, a budget with weights, or else the devices.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/strings.h"
#include "harness.h"
#include "host/device/visibility.h"
#include "host/files/file_writer.h"

#define VARIABLES "CUDA_VISIBLE_DEVICES|HIP_VISIBLE_DEVICES|ROCR_VISIBLE_DEVICES"
#define CARD(n) "machine/sys/class/drm/card" #n "/device/"
#define CGROUP "machine/sys/fs/cgroup/"

/* Files that are empty here are as good as absent. */
static struct {
    const char *path, *usual;
    bool is_usual;
} files[] = {
    {.path = CARD(0) "vendor", "0x1002"},
    {.path = CARD(0) "device", "0x744c"},
    {.path = CARD(0) "unique_id", "aa11"},
    {.path = CARD(0) "product_name", ""},
    {.path = CARD(0) "mem_info_vram_total", "21458059264"},
    {.path = CARD(0) "mem_info_vram_used", "1000000000"},
    {.path = CARD(0) "gpu_busy_percent", "5"},
    {.path = CARD(0) "gpu_metrics", ""},
    {.path = CARD(0) "hwmon/hwmon1/power1_average", "55000000"},
    {.path = CARD(0) "hwmon/hwmon1/temp1_input", "41000"},
    {.path = CARD(1) "vendor", "0x1002"},
    {.path = CARD(1) "device", "0x74a1"},
    {.path = CARD(1) "unique_id", "aa22"},
    {.path = CARD(1) "mem_info_vram_total", "206141652992"},
    {.path = "machine/proc/device-tree/model", ""},
    {.path = "machine/proc/meminfo", "MemTotal: 134217728 kB\nMemAvailable: 104857600 kB"},
    {.path = "machine/proc/cpuinfo", "model name\t: Example CPU"},
    {.path = "machine/proc/self/status", "Cpus_allowed_list:\t0-7,16"},
    {.path = "machine/proc/self/cgroup", "0::/job"},
    {.path = CGROUP "job/memory.max", "8589934592"},
    {.path = CGROUP "job/memory.current", "3221225472"},
    {.path = CGROUP "job/memory.stat", "inactive_file 1073741824"},
    {.path = CGROUP "job/cpu.max", "350000 100000"},
    {.path = "machine/sysctl/machdep.cpu.brand_string", ""},
    {.path = "machine/sysctl/hw.memsize", "68719476736"},
    {.path = "machine/sysctl/kern.memorystatus_level", "90"},
    {.path = "machine/sysctl/iogpu.wired_limit_mb", "0"},
};

static void reset_machine(void)
{
    for (size_t i = 0; i < COUNT(files); i++) {
        if (files[i].is_usual)
            continue;
        make_parents(files[i].path);
        write_bytes(files[i].path, files[i].usual, strlen(files[i].usual));
        files[i].is_usual = true;
    }
    for (int i = 0; *item_at(VARIABLES, i).text; i++)
        unsetenv(item_at(VARIABLES, i).text);
}

static void check_list(const char *list)
{
    static const char *const uuids[] = {"GPU-aa11", "GPU-aa22", "GPU-bb33", ""};
    int chosen[COUNT(uuids)];
    unsigned seen = 0;
    int count = visible_devices(list, uuids, COUNT(uuids), chosen);
    for (int i = 0; i < count; i++) {
        require((size_t)chosen[i] < COUNT(uuids) && !(seen >> chosen[i] & 1), "a bad choice", list);
        seen |= 1U << chosen[i];
    }
}

static void take_line(const char *name, char *text)
{
    if (position_in(VARIABLES, name) >= 0) {
        setenv(name, text, 1);
        check_list(text);
    } else if (strcmp(name, "gpu") == 0) {
        trainfit_result *result = NULL;
        trainfit_error err = {""};
        trainfit_status status = trainfit_gpus(text, &result, &err);
        check_answer(status, result, &err);
    }
    for (char *bar = strchr(text, '|'); bar; bar = strchr(bar, '|'))
        *bar = '\n';
    for (size_t i = 0; i < COUNT(files); i++) {
        size_t length = strlen(files[i].path);
        if (strlen(name) < length && strcmp(files[i].path + length - strlen(name), name) == 0) {
            write_bytes(files[i].path, text, strlen(text));
            files[i].is_usual = false;
            return;
        }
    }
}

void fuzz_one(const fuzz_input *in)
{
    char line[1024];
    reset_machine();
    for (const char *rest = in->text; next_item(&rest, '\n', line, sizeof line);) {
        char *equals = strstr(line, " = ");
        if (equals) {
            *equals = '\0';
            take_line(line, equals + 3);
        }
    }
    if (strstr(in->words, "gpu=auto")) {
        check_plan("mlp:8,8", "", in);
        return;
    }
    bool budget = strstr(in->words, "weights=") != NULL;
    trainfit_options *options = fuzz_options(budget ? "budget" : "devices", "", in);
    trainfit_result *result = NULL;
    trainfit_error err = {""};
    trainfit_status status = (budget ? trainfit_budget : trainfit_devices)(options, &result, &err);
    check_answer(status, result, &err);
    trainfit_options_free(options);
}
