/* Finds NVIDIA's GPUs as CUDA would number them, through NVML. */
#include "host/device/nvml.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/strings.h"
#include "host/device/visibility.h"
#include "host/system/loader.h"

typedef struct {
    nv_handle handle;
    char name[NV_TEXT], uuid[NV_TEXT];
} card;

static void unload(void *argument)
{
    nvml *api = argument;
    if (api->owner == getpid() && api->nvmlShutdown)
        api->nvmlShutdown();
    /* Never closed: the driver's library leaves threads and exit handlers behind. */
}

/* From 535.43 until 535.86, entries of the process list were larger than the header said. */
static bool has_larger_entries(const nvml *api)
{
    char version[NV_TEXT] = "";
    if (NV_CALL(api, nvmlSystemGetDriverVersion, version, sizeof version) != NV_SUCCESS ||
        strncmp(version, "535.", 4) != 0)
        return false;
    long minor = strtol(version + 4, NULL, 10);
    return minor >= 43 && minor < 86;
}

void *load_nvml(const machine *m, trainfit_error *why)
{
    const char *names = "libnvidia-ml.so.1|/usr/lib/wsl/lib/libnvidia-ml.so.1";
    return load_library(*m->root ? "libnvidia-ml.so.1" : "", names, why);
}

static nvml *load(machine *m)
{
    void *library = load_nvml(m, NULL);
    nvml *api = library ? machine_alloc(m, sizeof *api) : NULL;
    if (!api)
        return NULL;
    NVML_FUNCTIONS(NV_LOAD)
    unsigned status = api->nvmlInit_v2 ? api->nvmlInit_v2() : NV_NO_FUNCTION;
    if (status == NV_VERSION_MISMATCH)
        add_note(
            &m->notes, NOTE_WARNING, "nvidia_driver",
            "NVIDIA's library and kernel driver are different versions; reboot after an upgrade.");
    else if (status == NV_NO_DRIVER)
        add_note(&m->notes, NOTE_WARNING, "nvidia_driver",
                 "NVIDIA's library is installed, but its driver is not loaded.");
    else if (status != NV_SUCCESS)
        add_note(&m->notes, NOTE_WARNING, "nvidia_driver",
                 "NVIDIA's library did not start (NVML error %u).", status);
    if (status != NV_SUCCESS)
        return NULL;
    api->owner = getpid();
    api->distrust_processes = has_larger_entries(api);
    return on_close(m, unload, api) ? api : NULL;
}

static card describe_card(const nvml *api, nv_handle handle)
{
    card c = {.handle = handle};
    if (NV_CALL(api, nvmlDeviceGetName, handle, c.name, NV_TEXT - 1) != NV_SUCCESS)
        c.name[0] = '\0';
    if (NV_CALL(api, nvmlDeviceGetUUID, handle, c.uuid, NV_TEXT - 1) != NV_SUCCESS)
        c.uuid[0] = '\0';
    return c;
}

/* In PCI order. A card that this process may not open is not CUDA's either; a lost one is. */
static int list_cards(const nvml *api, card cards[MOST_GPUS])
{
    unsigned reported = 0;
    int count = 0;
    if (NV_CALL(api, nvmlDeviceGetCount_v2, &reported) != NV_SUCCESS)
        return 0;
    for (unsigned i = 0; i < reported && count < MOST_GPUS; i++) {
        nv_handle handle = NULL;
        unsigned status = NV_CALL(api, nvmlDeviceGetHandleByIndex_v2, i, &handle);
        if (status != NV_NO_PERMISSION && status != NV_BLOCKED)
            cards[count++] = status == NV_SUCCESS ? describe_card(api, handle) : (card){0};
    }
    return count;
}

static bool order_may_differ(const card *cards, int count, const char *visible)
{
    const char *order = getenv("CUDA_DEVICE_ORDER");
    bool by_number = !visible || strspn(visible, " +0123456789") > 0;
    if (!by_number || (order && strcmp(order, "PCI_BUS_ID") == 0))
        return false;
    for (int i = 1; i < count; i++)
        for (int j = 0; j < i; j++)
            if (*cards[i].name && *cards[j].name && strcmp(cards[i].name, cards[j].name) != 0)
                return true;
    return false;
}

/* CUDA puts the fastest GPU first, so on a machine with several kinds it has to be asked. */
static int choose_cards(machine *m, const card *cards, int count, int chosen[MOST_GPUS])
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (order_may_differ(cards, count, visible)) {
        gpu_uuid order[MOST_GPUS];
        int listed = cuda_order(order, NULL);
        int joined = 0;
        for (int i = 0; i < listed; i++)
            for (int j = 0; j < count && joined == i; j++)
                if (strcmp(order[i].text, cards[j].uuid) == 0)
                    chosen[joined++] = j;
        if (joined == listed)
            return joined;
        add_note(
            &m->notes, NOTE_ASSUMPTION, "device_order",
            "The GPUs differ and CUDA did not give its order, so they are numbered by PCI bus; "
            "set CUDA_DEVICE_ORDER=PCI_BUS_ID to make that so.");
    }
    const char *uuids[MOST_GPUS];
    for (int i = 0; i < count; i++)
        uuids[i] = cards[i].uuid;
    return visible_devices(visible, uuids, count, chosen);
}

static bool is_named(const nvml *api, const card *parent, const card *slice, const char *wanted)
{
    unsigned gpu_instance = 0;
    unsigned compute_instance = 0;
    char old_form[2 * NV_TEXT] = "";
    if (NV_CALL(api, nvmlDeviceGetGpuInstanceId, slice->handle, &gpu_instance) == NV_SUCCESS &&
        NV_CALL(api, nvmlDeviceGetComputeInstanceId, slice->handle, &compute_instance) ==
            NV_SUCCESS)
        snprintf(old_form, sizeof old_form, "MIG-%s/%u/%u", parent->uuid, gpu_instance,
                 compute_instance);
    return strncmp(slice->uuid, wanted, strlen(wanted)) == 0 || strcmp(old_form, wanted) == 0;
}

/* The card's MIG instance of that name, or its first if `wanted` is empty. */
static card find_slice(const nvml *api, const card *parent, const char *wanted)
{
    unsigned enabled = 0;
    unsigned pending = 0;
    unsigned most = 0;
    if (!parent->handle ||
        NV_CALL(api, nvmlDeviceGetMigMode, parent->handle, &enabled, &pending) != NV_SUCCESS ||
        !enabled ||
        NV_CALL(api, nvmlDeviceGetMaxMigDeviceCount, parent->handle, &most) != NV_SUCCESS)
        return (card){0};
    for (unsigned i = 0; i < most && i < MOST_GPUS; i++) {
        nv_handle handle = NULL;
        if (NV_CALL(api, nvmlDeviceGetMigDeviceHandleByIndex, parent->handle, i, &handle) !=
            NV_SUCCESS)
            continue;
        card slice = describe_card(api, handle);
        if (is_named(api, parent, &slice, wanted))
            return slice;
    }
    return (card){0};
}

static void add_card(machine *m, const nvml *api, const card *parent, const card *slice)
{
    nvml_gpu *g = machine_alloc(m, sizeof *g);
    if (!g)
        return;
    *g = (nvml_gpu){api, m->root, parent->handle, slice->handle, false, false};
    const gpu *known = catalogue_identify(m->catalogue, parent->name, 0, 0);
    g->unified = known && known->unified;
    g->module_power = has_only_module_power(g);

    device d = {.type = DEVICE_CUDA,
                .architecture = ARCH_TURING,
                .state = g,
                .read = nvml_read,
                .processes = nvml_processes};
    const card *own = slice->handle ? slice : parent;
    copy_string(d.name, sizeof d.name, own->name);
    copy_string(d.uuid, sizeof d.uuid, own->uuid);
    int major = 0;
    int minor = 0;
    if (g->card &&
        NV_CALL(api, nvmlDeviceGetCudaComputeCapability, g->card, &major, &minor) == NV_SUCCESS)
        d.architecture = cuda_architecture(major, minor);
    d.has_bf16 = major >= 8;
    add_device(m, d, slice->handle ? NULL : d.name, 0);

    if (g->module_power)
        add_note(&m->notes, NOTE_WARNING, "power_scope",
                 "%s reports only its module's power, which includes the CPU.", d.name);
    if (slice->handle)
        add_note(&m->notes, NOTE_WARNING, "mig_slice",
                 "A MIG slice has no power, energy or utilization of its own.");
    if (!g->card)
        add_note(&m->notes, NOTE_WARNING, "lost_gpu",
                 "A GPU does not answer; it may have fallen off the bus.");
}

/* A process gets one MIG instance, and nothing else with it. */
static bool add_slice(machine *m, const nvml *api, const card *parent, const char *wanted)
{
    card slice = find_slice(api, parent, wanted);
    if (slice.handle)
        add_card(m, api, parent, &slice);
    return slice.handle != NULL;
}

void find_nvidia(machine *m)
{
    const nvml *api = find_jetson(m) ? NULL : load(m); /* NVML knows little about a Jetson */
    card *cards = api ? machine_alloc(m, MOST_GPUS * sizeof *cards) : NULL;
    if (!cards)
        return;
    int count = list_cards(api, cards);

    char first[2 * NV_TEXT] = "";
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    next_item(&visible, ',', first, sizeof first);
    for (int i = 0; i < count && strncmp(first, "MIG-", 4) == 0; i++)
        if (add_slice(m, api, &cards[i], first))
            return;

    int chosen[MOST_GPUS];
    int shown = choose_cards(m, cards, count, chosen);
    for (int i = 0; i < shown; i++)
        if (add_slice(m, api, &cards[chosen[i]], ""))
            return;
    for (int i = 0; i < shown; i++)
        add_card(m, api, &cards[chosen[i]], &(card){0});
    if (count > 0 && shown == 0)
        add_note(&m->notes, NOTE_ASSUMPTION, "hidden_gpus",
                 "CUDA_VISIBLE_DEVICES hides every NVIDIA GPU.");
}
