#include "host/doctor/doctor.h"

#include <string.h>

#include "base/strings.h"
#include "host/device/discovery.h"

static const struct {
    const char *name, *used_for;
    check_fn *run;
} checks[] = {
    {"nvml", "NVIDIA's GPUs", check_nvidia},
    {"jetson", "NVIDIA's Jetson boards", check_jetson},
    {"amdgpu", "AMD's GPUs", check_amd},
    {"intel", "Intel's discrete GPUs", check_intel},
    {"apple", "Apple silicon", check_apple},
    {"cpu", "the host's cores and memory", check_cpu},
    {"rapl", "the host's energy", check_rapl},
    {"cuda", "timing on an NVIDIA GPU", check_cuda},
    {"cublas", "calibrating an NVIDIA GPU", check_cublas},
    {"openblas", "calibrating the CPU", check_openblas},
    {"libcurl", "downloading a config from the Hub", check_curl},
    {"hub", "models that are neither built in nor cached", check_hub},
    {"hub-cache", "models that huggingface_hub has downloaded", check_hub_cache},
    {"downloads", "keeping configs from the Hub", check_downloads},
};
_Static_assert(COUNT(checks) <= MOST_CHECKS, "a checkup has a place for each check");

void conclude_check(check *c, check_state state, const char *remedy, const char *format, ...)
{
    char detail[8192];
    FORMAT_INTO(detail, format);
    c->state = state;
    describe(&c->detail, "%s", detail);
    describe(&c->remedy, "%s", remedy ? remedy : "");
}

void conclude_from_error(check *c, check_state state, const trainfit_error *why)
{
    const char *remedy = strstr(why->message, "; ");
    size_t length = remedy ? (size_t)(remedy - why->message) : strlen(why->message);
    conclude_check(c, state, remedy ? remedy + 2 : NULL, "%.*s", (int)length, why->message);
}

int count_devices(const machine *m, device_type type)
{
    int count = 0;
    for (int32_t i = 0; i < m->count; i++)
        count += m->devices[i].type == type;
    return count;
}

static trainfit_status examine(const catalogue *gpus, checkup *out, trainfit_error *err)
{
    machine m;
    trainfit_status status = machine_open(&m, gpus, err);
    copy_notes(&out->notes, &m.notes);
    for (size_t i = 0; i < COUNT(checks) && status == TRAINFIT_OK; i++) {
        check *c = &out->checks[out->count++];
        *c = (check){.name = checks[i].name, .used_for = checks[i].used_for};
        checks[i].run(&m, c);
    }
    if (status == TRAINFIT_OK && (m.failed || out->notes.lost))
        status = out_of_memory(err);
    machine_close(&m);
    return status;
}

trainfit_status examine_machine(checkup *out, trainfit_error *err)
{
    catalogue gpus;
    trainfit_status status = catalogue_load(&gpus, err);
    if (status == TRAINFIT_OK)
        status = examine(&gpus, out, err);
    catalogue_free(&gpus);
    return status;
}
