/* What a look-up on the Hub would find, as far as that shows without the network. */
#include "host/hub/hub.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "host/doctor/doctor.h"
#include "host/files/file.h"
#include "host/hub/cache.h"

void check_hub(machine *m, check *c)
{
    (void)m;
    trainfit_error why;
    const char *url = NULL;
    if (hub_turned_off_by()) {
        conclude_check(c, CHECK_OFF, "unset it to download configs", "%s is set",
                       hub_turned_off_by());
    } else if (hub_endpoint(&url, &why) != TRAINFIT_OK) {
        conclude_from_error(c, CHECK_FAILED, &why);
    } else {
        /* Another's URL is not shown, as it may hold a password. */
        conclude_check(c, CHECK_OK, NULL, "%s would be asked, with %s token%s%s; not tried",
                       variable("HF_ENDPOINT") ? "HF_ENDPOINT" : url,
                       hub_has_token() ? "your" : "no", token_withheld_by() ? ", because of " : "",
                       token_withheld_by() ? token_withheld_by() : "");
    }
}

static void has_no_home(check *c)
{
    conclude_check(c, CHECK_ABSENT, "set HF_HOME to a folder",
                   "neither HF_HOME nor HOME names a folder");
}

void check_hub_cache(machine *m, check *c)
{
    char path[CACHE_PATH];
    if (!hub_cache(path)) {
        has_no_home(c);
        return;
    }
    DIR *folder = opendir(path);
    if (!folder) {
        int code = errno;
        m->failed |= code == ENOMEM;
        conclude_check(c, code == ENOENT ? CHECK_ABSENT : CHECK_FAILED,
                       "set HF_HUB_CACHE to a cache that you may read", "%s: %s", path,
                       reason_for(code).text);
        return;
    }
    int models = 0;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        models += strncmp(entry->d_name, "models--", strlen("models--")) == 0;
    closedir(folder);
    conclude_check(c, CHECK_OK, NULL, "%d model%s in %s", models, models == 1 ? "" : "s", path);
}

/* Why the folder, or else the nearest above it, cannot be written to; or 0. */
static int why_not_writable(const char *path)
{
    char folder[CACHE_PATH + 2];
    snprintf(folder, sizeof folder, "%s%s", *path == '/' ? "" : "./", path);
    while (access(folder, W_OK | X_OK) != 0) {
        char *slash = strrchr(folder, '/');
        if (errno != ENOENT || !slash || !folder[1])
            return errno;
        slash[slash == folder] = '\0';
    }
    return 0;
}

void check_downloads(machine *m, check *c)
{
    (void)m;
    char path[CACHE_PATH];
    if (!in_hub_home(OWN_DOWNLOADS, path)) {
        has_no_home(c);
        return;
    }
    int code = why_not_writable(path);
    if (code)
        conclude_check(c, CHECK_FAILED, "set HF_HOME to a folder that you may write to", "%s: %s",
                       path, reason_for(code).text);
    else
        conclude_check(c, CHECK_OK, NULL, "kept in %s", path);
}
