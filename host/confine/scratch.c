#include "host/confine/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strings.h"
#include "host/files/file.h"

trainfit_status scratch_open(scratch *out, trainfit_error *err)
{
    const char *given = getenv("TMPDIR");
    if (!given || !*given)
        given = "/tmp";
    *out->folder = '\0';
    char *parent = realpath(given, NULL);
    if (!parent)
        return file_fault(given, errno, err);
    char folder[sizeof out->folder];
    snprintf(folder, sizeof folder, "%s/trainfit-XXXXXX", parent[1] ? parent : "");
    free(parent);
    if (!mkdtemp(folder))
        return file_fault(given, errno, err);
    copy_string(out->folder, sizeof out->folder, folder);
    return TRAINFIT_OK;
}

static void remove_entry(int parent, const char *name) /* NOLINT(misc-no-recursion) */
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return;
    bool folder = S_ISDIR(info.st_mode);
    if (folder && (info.st_mode & S_IRWXU) != S_IRWXU)
        fchmodat(parent, name, S_IRWXU, 0);
    int fd = folder ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    DIR *inside = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry = NULL; inside && (entry = readdir(inside));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_entry(fd, entry->d_name);
    if (inside)
        closedir(inside);
    else if (fd >= 0)
        close(fd);
    unlinkat(parent, name, folder ? AT_REMOVEDIR : 0);
}

void remove_tree(const char *path)
{
    remove_entry(AT_FDCWD, path);
}

void scratch_remove(const scratch *s)
{
    remove_tree(s->folder);
}
