/* Writes a file whole or not at all. */
#define _GNU_SOURCE /* NOLINT: the C library's own switch, for O_TMPFILE */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/strings.h"

enum { LONGEST_PATH = 4096, MOST_LINKS = 40, MOST_TRIES = 100, UNSUPPORTED = -1 };

/* What a name leads to. The static functions that return an int give 0 or an errno. */
typedef struct {
    char path[LONGEST_PATH]; /* past any symbolic links */
    int folder_length;       /* of the path's start, with its slash */
    int descriptor;          /* or -1 */
    bool exists;
    struct stat info;
} destination;

int descriptor_named(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT(folders); i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) != 0)
            continue;
        const char *number = path + strlen(folders[i]);
        size_t digits = strspn(number, "0123456789");
        return digits > 0 && digits < 9 && !number[digits] ? (int)strtol(number, NULL, 10) : -1;
    }
    return position_in("/dev/stdin|/dev/stdout|/dev/stderr", path);
}

/* By hand, since the last link may lead to a file that is not there yet. */
static int follow_links(destination *d)
{
    for (int links = 0; links < MOST_LINKS; links++) {
        const char *slash = strrchr(d->path, '/');
        d->folder_length = slash ? (int)(slash + 1 - d->path) : 0;
        d->descriptor = descriptor_named(d->path);
        char next[LONGEST_PATH];
        ssize_t length = d->descriptor < 0 ? readlink(d->path, next, sizeof next - 1) : -1;
        if (length < 0)
            return 0;
        next[length] = '\0';
        int kept = *next == '/' ? 0 : d->folder_length;
        if (kept + length >= LONGEST_PATH)
            return ENAMETOOLONG;
        memcpy(d->path + kept, next, (size_t)length + 1);
    }
    return ELOOP;
}

static bool is_stream(const destination *d)
{
    return d->descriptor >= 0 || (d->exists && !S_ISREG(d->info.st_mode));
}

static trainfit_status find_destination(const char *path, destination *d, trainfit_error *err)
{
    if (!*path)
        return refuse(err, "the name of the file to write is empty");
    /* Where the system refuses to follow a link, as another user's in /tmp, so does this. */
    d->exists = stat(path, &d->info) == 0;
    if (!d->exists && errno != ENOENT)
        return file_fault(path, errno, err);
    if (d->exists && S_ISDIR(d->info.st_mode))
        return refuse(err, "%s: a folder and not a regular file; name a file", path);
    copy_string(d->path, sizeof d->path, path);
    int code = follow_links(d);
    if (!code && d->descriptor >= 0) {
        int flags = fcntl(d->descriptor, F_GETFL);
        code = flags < 0 || (flags & O_ACCMODE) == O_RDONLY ? EBADF : 0;
    } else if (!code && d->exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0) {
        code = errno;
    }
    return code ? file_fault(path, code, err) : TRAINFIT_OK;
}

static int write_all(int fd, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t written = write(fd, text, left);
        if (written <= 0)
            return written < 0 ? errno : ENOSPC;
        text += written;
        left -= (size_t)written;
    }
    return 0;
}

static int close_after(int fd, int code)
{
    return close(fd) != 0 && !code ? errno : code;
}

/* A descriptor is shared and not opened again, so that what others write to it follows on. */
static int write_stream(const char *path, const destination *d, const char *text)
{
    int fd = d->descriptor >= 0 ? fcntl(d->descriptor, F_DUPFD_CLOEXEC, 0)
                                : open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? errno : close_after(fd, write_all(fd, text));
}

static mode_t mode_for(const destination *d)
{
    return d->exists ? d->info.st_mode & 0777 : 0666;
}

static int fill(int fd, const destination *d, const char *text)
{
    /* Only root can keep another's ownership, and some file systems have no owners or modes. */
    if (d->exists) {
        bool owned = fchown(fd, d->info.st_uid, d->info.st_gid) == 0 ||
                     fchown(fd, (uid_t)-1, d->info.st_gid) == 0;
        fchmod(fd, owned ? mode_for(d) : mode_for(d) & ~(mode_t)S_IWGRP);
    }
    int code = write_all(fd, text);
    return !code && *text && fsync(fd) != 0 && errno != EINVAL ? errno : code;
}

/* Not after the file's own name, which may be as long as a name can be. */
static bool name_temporary(const destination *d, char temporary[LONGEST_PATH])
{
    return snprintf(temporary, LONGEST_PATH, "%.*s.trainfit-%lx-%llx", d->folder_length, d->path,
                    (long)getpid(), (long long)monotonic_nanoseconds()) < LONGEST_PATH;
}

/* The file gets a name only once it is whole, so that even SIGKILL leaves nothing behind. Without
 * `temporary` it never gets one. */
static int write_unnamed(const destination *d, const char *text, char *temporary)
{
#ifdef O_TMPFILE
    char name[LONGEST_PATH + 1];
    snprintf(name, sizeof name, "%.*s.", d->folder_length, d->path);
    int fd = open(name, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode_for(d));
    if (fd < 0)
        return UNSUPPORTED;
    int code = fill(fd, d, text);
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    if (!code && temporary &&
        !(name_temporary(d, temporary) &&
          linkat(AT_FDCWD, name, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) == 0))
        code = UNSUPPORTED;
    close(fd);
    return code;
#else
    (void)d, (void)text, (void)temporary;
    return UNSUPPORTED;
#endif
}

static int write_named(const destination *d, const char *text, char temporary[LONGEST_PATH])
{
    int fd = -1;
    for (int tries = 1; fd < 0; tries++) {
        if (!name_temporary(d, temporary))
            return ENAMETOOLONG;
        fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_for(d));
        if (fd < 0 && (errno != EEXIST || tries == MOST_TRIES))
            return errno;
    }
    int code = close_after(fd, fill(fd, d, text));
    if (code)
        unlink(temporary);
    return code;
}

static int write_and_rename(const destination *d, const char *text)
{
    char temporary[LONGEST_PATH];
    int code = write_unnamed(d, text, temporary);
    if (code == UNSUPPORTED)
        code = write_named(d, text, temporary);
    if (!code && rename(temporary, d->path) != 0) {
        code = errno;
        unlink(temporary);
    }
    return code;
}

trainfit_status replace_file(const char *path, const char *text, trainfit_error *err)
{
    destination d;
    TRY(find_destination(path, &d, err));
    /* A pipe can keep its writer waiting for ever, so there Ctrl-C has to get through. */
    signal_hold hold = hold_signals(is_stream(&d) ? RAISED_BY_WRITES : EVERY_SIGNAL);
    int code = is_stream(&d) ? write_stream(path, &d, text) : write_and_rename(&d, text);
    release_signals(&hold);
    return code ? file_fault(path, code, err) : TRAINFIT_OK;
}

void make_parents(const char *path)
{
    char folder[LONGEST_PATH];
    copy_string(folder, sizeof folder, path);
    for (char *slash = strchr(folder, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(folder, 0777);
        *slash = '/';
    }
}

trainfit_status save_file(const char *path, const char *text, trainfit_error *err)
{
    make_parents(path);
    return replace_file(path, text, err);
}

trainfit_status check_writable(const char *path, trainfit_error *err)
{
    destination d;
    make_parents(path);
    TRY(find_destination(path, &d, err));
    if (is_stream(&d))
        return TRAINFIT_OK; /* opening a pipe and closing it would end its reader's input */
    char temporary[LONGEST_PATH];
    signal_hold hold = hold_signals(EVERY_SIGNAL);
    int code = write_unnamed(&d, "", NULL);
    if (code == UNSUPPORTED) {
        code = write_named(&d, "", temporary);
        if (!code)
            unlink(temporary);
    }
    release_signals(&hold);
    return code ? file_fault(path, code, err) : TRAINFIT_OK;
}
