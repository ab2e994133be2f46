#include "host/hub/cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strings.h"
#include "host/files/file.h"

const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool join(const char *folder, const char *middle, const char *file, char path[CACHE_PATH])
{
    if (!folder || snprintf(path, CACHE_PATH, "%s/%s%s", folder, middle, file) >= CACHE_PATH)
        return false;
    expand_home(path, CACHE_PATH); /* as huggingface_hub does */
    return true;
}

bool in_hub_home(const char *file, char path[CACHE_PATH])
{
    if (variable("HF_HOME"))
        return join(variable("HF_HOME"), "", file, path);
    if (variable("XDG_CACHE_HOME"))
        return join(variable("XDG_CACHE_HOME"), "huggingface/", file, path);
    return join(variable("HOME"), ".cache/huggingface/", file, path);
}

/* `name` has passed is_hub_name. */
static bool in_repository(const char *root, const char *name, const char *file,
                          char path[CACHE_PATH])
{
    char folder[2 * LONGEST_NAME_PART + 16];
    int owner = (int)strcspn(name, "/");
    snprintf(folder, sizeof folder, "models--%.*s--%s/", owner, name, name + owner + 1);
    return join(root, folder, file, path);
}

/* `assets` is the folder that huggingface_hub leaves to other libraries. A lone config in its own
 * cache would pass for a downloaded model. */
bool download_path(const char *name, const char *revision, char path[CACHE_PATH])
{
    char root[CACHE_PATH];
    char file[LONGEST_NAME_PART + sizeof ".json"];
    snprintf(file, sizeof file, "%s.json", revision);
    return in_hub_home(OWN_DOWNLOADS, root) && in_repository(root, name, file, path);
}

static bool is_readable(const char *path, struct timespec *written)
{
    struct stat info;
    if (access(path, R_OK) != 0 || stat(path, &info) != 0)
        return false;
#ifdef __APPLE__
    *written = info.st_mtimespec;
#else
    *written = info.st_mtim;
#endif
    return true;
}

static bool find_snapshot(const char *root, const char *name, const char *revision,
                          cached_config *out)
{
    char *path = out->path;
    struct timespec of_file;
    char file[LONGEST_NAME_PART + 32];
    char commit[LONGEST_NAME_PART + 1];
    copy_string(commit, sizeof commit, revision);
    snprintf(file, sizeof file, "refs/%s", revision);
    int ref = in_repository(root, name, file, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    /* A file that a new commit leaves as it was keeps its old date, and the branch's does not. */
    bool dated = ref >= 0 && is_readable(path, &out->fetched);
    if (ref >= 0) {
        commit[max64(0, read(ref, commit, LONGEST_NAME_PART))] = '\0';
        commit[name_part_length(commit)] = '\0';
        close(ref);
    }
    snprintf(file, sizeof file, "snapshots/%s/config.json", commit);
    return in_repository(root, name, file, path) &&
           is_readable(path, dated ? &of_file : &out->fetched);
}

bool hub_cache(char path[CACHE_PATH])
{
    const char *root = variable("HF_HUB_CACHE");
    root = root ? root : variable("HUGGINGFACE_HUB_CACHE");
    if (!(root ? join(root, "", "", path) : in_hub_home("hub/", path)))
        return false;
    path[strlen(path) - 1] = '\0';
    return true;
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

bool find_cached_config(const char *name, const char *revision, cached_config *out)
{
    char root[CACHE_PATH];
    cached_config ours;
    bool found = hub_cache(root) && find_snapshot(root, name, revision, out);
    if (!download_path(name, revision, ours.path) || !is_readable(ours.path, &ours.fetched))
        return found;
    if (!found || !is_later(out->fetched, ours.fetched))
        *out = ours;
    return true;
}
