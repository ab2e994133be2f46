/* Asks CUDA for its order of devices. After cuInit a process cannot fork a child that uses CUDA,
 * and ignores changes to CUDA_VISIBLE_DEVICES, so unless that has happened already a helper asks.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/device/cuda.h"
#include "host/device/nvml.h"

enum { PATIENCE_MS = 5000 };

typedef struct {
    trainfit_error failure; /* empty if there was none */
    int count;
    cu_uuid uuids[MOST_GPUS];
} answer;

static bool ask(bool initialize, answer *out)
{
    enum { CUDA_NO_DEVICE = 100 };
    cuda *api = &(cuda){0};
    if (!cuda_find(api, initialize))
        return false;
    unsigned status = initialize ? NV_CALL(api, cuInit, 0) : NV_SUCCESS;
    if (status == NV_SUCCESS)
        status = NV_CALL(api, cuDeviceGetCount, &out->count);
    out->count = (int)min64(out->count, MOST_GPUS);
    for (int i = 0, handle = 0; i < out->count && status == NV_SUCCESS; i++) {
        status = NV_CALL(api, cuDeviceGet, &handle, i);
        if (status == NV_SUCCESS)
            status = NV_CALL(api, cuDeviceGetUuid_v2, &out->uuids[i], handle);
    }
    if (status == NV_SUCCESS || status == CUDA_NO_DEVICE)
        return true;
    if (initialize)
        cuda_checked(api, "start-up", status, &out->failure);
    return false;
}

static bool ask_through_helper(answer *out)
{
    int ends[2];
    if (pipe(ends) != 0)
        return false;
    pid_t helper = fork();
    if (helper == 0)
        _exit((ask(true, out) || *out->failure.message) && write(ends[1], out, sizeof *out) > 0
                  ? 0
                  : 1);
    close(ends[1]);
    bool answered = helper > 0 && poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, PATIENCE_MS) == 1 &&
                    read(ends[0], out, sizeof *out) == (ssize_t)sizeof *out;
    close(ends[0]);
    if (helper > 0 && waitpid(helper, NULL, WNOHANG) == 0) {
        kill(helper, SIGKILL);
        while (waitpid(helper, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    return answered && !*out->failure.message;
}

int cuda_order(gpu_uuid out[MOST_GPUS], trainfit_error *why)
{
    answer a = {0};
    if (!ask(false, &a) && !ask_through_helper(&a))
        return fail_with(why, -1, "%s",
                         *a.failure.message ? a.failure.message
                                            : "CUDA's start-up gave no answer; check the driver");
    for (int i = 0; i < a.count; i++) {
        char *text = stpcpy(out[i].text, "GPU");
        for (int byte = 0; byte < 16; byte++) {
            bool starts_group = byte == 0 || (byte >= 4 && byte <= 10 && byte % 2 == 0);
            text += snprintf(text, 4, "%s%02x", starts_group ? "-" : "",
                             (unsigned char)a.uuids[i].bytes[byte]);
        }
    }
    return a.count;
}
