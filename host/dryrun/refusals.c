#include "host/dryrun/refusals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "host/files/file_writer.h"

/* What these start is not fake, and what they change is not undone. */
static const char *const PROGRAMS[] = {
    "ssh",    "scp",    "pdsh",   "sbatch",    "salloc", "srun",     "qsub",
    "bsub",   "docker", "podman", "kubectl",   "sky",    "aws",      "gcloud",
    "gsutil", "az",     "rclone", "runpodctl", "vastai", "shutdown", "poweroff"};

static const char REFUSAL[] =
    "#!/bin/sh\n"
    "set -C\n"
    "echo \"the command calls ${0##*/}, which a dry run can neither follow nor undo; give it only "
    "the part that trains\" >\"${0%/*}/../failure\"\n"
    "exit 1\n";

trainfit_status refuse_remote_programs(const scratch *s, char **variable, trainfit_error *err)
{
    for (size_t i = 0; i < sizeof PROGRAMS / sizeof *PROGRAMS; i++) {
        char path[sizeof s->folder + 32];
        snprintf(path, sizeof path, "%s/refused/%s", s->folder, PROGRAMS[i]);
        TRY(write_file(path, CACHE_FILE, REFUSAL, err));
        if (chmod(path, S_IRWXU) != 0)
            return fail_with(err, TRAINFIT_IO, "%s: %s", path, strerror(errno));
    }
    const char *given = getenv("PATH");
    const char *rest = given ? given : "/usr/bin:/bin";
    size_t size = sizeof "PATH=/refused:" + strlen(s->folder) + strlen(rest);
    *variable = malloc(size);
    if (!*variable)
        return out_of_memory(err);
    snprintf(*variable, size, "PATH=%s/refused:%s", s->folder, rest);
    return TRAINFIT_OK;
}
