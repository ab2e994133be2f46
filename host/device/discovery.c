#include "host/device/discovery.h"

#include <stdlib.h>

#include "base/strings.h"
#include "host/device/backend.h"

trainfit_status machine_open(machine *m, const catalogue *c, trainfit_error *err)
{
    static void (*const backends[])(machine *) = {find_nvidia, find_amd, find_apple, find_intel,
                                                  find_cpu};
    const char *root = getenv("TRAINFIT_SYSROOT");
    *m = (machine){.catalogue = c};
    copy_string(m->root, sizeof m->root, root ? root : "");
    for (size_t i = 0; i < COUNT(backends); i++)
        backends[i](m);
    return m->failed || m->notes.lost ? out_of_memory(err) : TRAINFIT_OK;
}
