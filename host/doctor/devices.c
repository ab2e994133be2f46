/* Why a device back end found nothing. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/strings.h"
#include "host/device/nvml.h"
#include "host/device/rapl.h"
#include "host/doctor/doctor.h"
#include "host/files/file.h"
#include "host/system/loader.h"

/* Concludes that all is well if there are devices of that type. `driver` may be empty. */
static bool list_devices(const machine *m, device_type type, const char *driver, check *c)
{
    int count = count_devices(m, type);
    const device *first = m->devices;
    while (count && first->type != type)
        first++;
    char more[32] = "";
    if (count > 1)
        snprintf(more, sizeof more, " and %d more", count - 1);
    if (count)
        conclude_check(c, CHECK_OK, NULL, "%s%s%s", *first->name ? first->name : first->label, more,
                       driver);
    return count > 0;
}

/* With a driver or without. */
static int cards_on_bus(machine *m, unsigned vendor)
{
    enum { DISPLAY = 0x03, ACCELERATOR = 0x12 };
    int count = 0;
    glob_t found = find_paths(m, "%s/sys/bus/pci/devices/*", m->root);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        double class = floor(read_number("%s/class", found.gl_pathv[i]) / 0x10000);
        count += (class == DISPLAY || class == ACCELERATOR) &&
                 read_number("%s/vendor", found.gl_pathv[i]) == vendor;
    }
    globfree(&found);
    return count;
}

/* Concludes that the first of those variables that is set hides the GPUs. */
static bool hidden_by(const char *variables, check *c)
{
    char name[32];
    while (next_item(&variables, '|', name, sizeof name)) {
        if (getenv(name)) {
            conclude_check(c, CHECK_OFF, "unset it, or name a GPU that is here",
                           "%s='%s' shows no GPU", name, getenv(name));
            return true;
        }
    }
    return false;
}

static void explain_nvml_error(void *library, unsigned status, check *c)
{
    const char *(*words_for)(unsigned) = NULL;
    *(void **)&words_for = dlsym(library, "nvmlErrorString");
    const char *words = words_for ? words_for(status) : NULL;
    const char *remedy = "see what nvidia-smi says, and reinstall the driver";
    if (status == NV_VERSION_MISMATCH)
        remedy = "reboot, so that the kernel's driver is the library's version";
    else if (status == NV_NO_DRIVER)
        remedy = "load the driver with modprobe nvidia, or reboot";
    else if (status == NV_NO_PERMISSION || status == NV_BLOCKED)
        remedy = "give this user or container access to /dev/nvidia*";
    conclude_check(c, CHECK_FAILED, remedy, "%s (NVML error %u)",
                   words ? words : "it did not start", status);
}

static void ask_nvml(machine *m, void *library, check *c)
{
    nvml *api = &(nvml){0};
    NVML_FUNCTIONS(NV_LOAD)
    unsigned status = api->nvmlInit_v2 ? api->nvmlInit_v2() : NV_NO_FUNCTION;
    if (status != NV_SUCCESS) {
        explain_nvml_error(library, status, c);
        return;
    }
    char version[NV_TEXT] = "";
    char driver[NV_TEXT + 16] = "";
    unsigned cards = 0;
    if (NV_CALL(api, nvmlSystemGetDriverVersion, version, sizeof version - 1) == NV_SUCCESS)
        snprintf(driver, sizeof driver, ", with driver %s", version);
    NV_CALL(api, nvmlDeviceGetCount_v2, &cards);
    if (api->nvmlShutdown)
        api->nvmlShutdown();
    if (list_devices(m, DEVICE_CUDA, driver, c) || (cards && hidden_by("CUDA_VISIBLE_DEVICES", c)))
        return;
    conclude_check(c, cards ? CHECK_FAILED : CHECK_ABSENT,
                   "give this user or container access to /dev/nvidia*", "%s%s",
                   cards ? "no GPU may be opened" : "no GPU is reported", driver);
}

static bool is_jetson(machine *m)
{
    /* Asked again on a machine of its own, since finding a board also adds it. */
    machine alone = {.catalogue = m->catalogue};
    copy_string(alone.root, sizeof alone.root, m->root);
    bool found = find_jetson(&alone);
    m->failed |= alone.failed;
    machine_close(&alone);
    return found;
}

void check_nvidia(machine *m, check *c)
{
    if (is_jetson(m)) {
        conclude_check(c, CHECK_ABSENT, NULL, "not used on a Jetson, of which it knows little");
        return;
    }
    trainfit_error why;
    void *library = load_nvml(m, &why);
    if (library)
        ask_nvml(m, library, c);
    else
        conclude_check(c, cards_on_bus(m, NVIDIA) ? CHECK_FAILED : CHECK_ABSENT,
                       "install NVIDIA's driver, or start the container with --gpus all", "%s",
                       why.message);
}

void check_jetson(machine *m, check *c)
{
    if (!is_jetson(m))
        conclude_check(c, CHECK_ABSENT, NULL, "/proc/device-tree/model names no Jetson");
    else if (!list_devices(m, DEVICE_CUDA, "", c))
        hidden_by("CUDA_VISIBLE_DEVICES", c);
}

static void count_card(machine *m, const char *folder, void *count)
{
    (void)m, (void)folder;
    ++*(int *)count;
}

/* Concludes, unless that vendor has a card with a driver. */
static bool has_drm_card(machine *m, unsigned vendor, const char *remedy, check *c)
{
    int cards = 0;
    each_drm_card(m, vendor, count_card, &cards);
    if (cards)
        return true;
    char folder[PATH_SIZE];
    snprintf(folder, sizeof folder, "%s/sys/class/drm", m->root);
    reason why = access(folder, R_OK) == 0 ? (reason){"no card of this vendor"} : reason_for(errno);
    if (cards_on_bus(m, vendor))
        conclude_check(c, CHECK_FAILED, remedy, "a card is on the PCI bus, but /sys/class/drm: %s",
                       why.text);
    else
        conclude_check(c, CHECK_ABSENT, NULL, "/sys/class/drm: %s", why.text);
    return false;
}

void check_amd(machine *m, check *c)
{
    if (!list_devices(m, DEVICE_ROCM, "", c) &&
        has_drm_card(m, AMD, "load the driver with modprobe amdgpu", c) &&
        !hidden_by("ROCR_VISIBLE_DEVICES|HIP_VISIBLE_DEVICES|CUDA_VISIBLE_DEVICES", c))
        conclude_check(c, CHECK_FAILED, "give this user or container /dev/kfd and /dev/dri",
                       "a card is here, but ROCm has no node for it that can be read");
}

void check_intel(machine *m, check *c)
{
    if (!list_devices(m, DEVICE_XPU, "", c) &&
        has_drm_card(m, INTEL, "load the driver with modprobe xe, or i915", c))
        conclude_check(c, CHECK_ABSENT, NULL, "the card here has no sensors, so it is integrated");
}

void check_apple(machine *m, check *c)
{
    if (!list_devices(m, DEVICE_MPS, "", c))
        conclude_check(c, CHECK_ABSENT, NULL, "the processor is not Apple's");
}

void check_cpu(machine *m, check *c)
{
    reading host = read_device(&m->devices[m->count - 1]);
    if (isnan(host.total_bytes))
        conclude_check(c, CHECK_FAILED, "mount /proc", "the host's memory cannot be read");
    else
        list_devices(m, DEVICE_CPU, "", c);
}

void check_rapl(machine *m, check *c)
{
    if (rapl_open(m)) {
        conclude_check(c, CHECK_OK, NULL, "the counters in /sys/class/powercap can be read");
        return;
    }
    conclude_check(c, CHECK_ABSENT, "outside a virtual machine, try modprobe intel_rapl_msr",
                   "/sys/class/powercap has no counter for a processor");
    glob_t zones = find_paths(m, "%s/sys/class/powercap/intel-rapl:*", m->root);
    for (size_t i = 0; i < zones.gl_pathc && c->state == CHECK_ABSENT; i++) {
        char counter[PATH_SIZE];
        snprintf(counter, sizeof counter, "%s/energy_uj", zones.gl_pathv[i]);
        int fd = open(counter, O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            close(fd);
        else
            conclude_check(c, CHECK_FAILED, "run as root, or have root let you read each energy_uj",
                           "%s: %s", counter + strlen(m->root), reason_for(errno).text);
    }
    globfree(&zones);
}
