/* A training config can name any path. The linker's --wrap sends the library's look-ups here. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "harness.h"
#include "wrap.h"

static bool confined;

void confine(bool on)
{
    confined = on;
}

static bool is_hidden(const char *path)
{
    bool hidden = confined && (*path == '/' || strstr(path, ".."));
    if (hidden)
        errno = ENOENT;
    return hidden;
}

/* libFuzzer saves a failing input through this too. */
WRAP(FILE *, fopen, const char *path, const char *mode)
{
    return *mode == 'r' && is_hidden(path) ? NULL : real_fopen(path, mode);
}

WRAP(int, open, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    bool unnamed = (flags & O_DIRECTORY) && (flags & O_WRONLY); /* which only O_TMPFILE is */
    int mode = flags & O_CREAT || unnamed ? va_arg(rest, int) : 0;
    va_end(rest);
    return is_hidden(path) ? -1 : real_open(path, flags, mode);
}

WRAP(int, stat, const char *path, struct stat *info)
{
    return is_hidden(path) ? -1 : real_stat(path, info);
}

WRAP(int, access, const char *path, int mode)
{
    return is_hidden(path) ? -1 : real_access(path, mode);
}

/* No driver, and no libcurl. */
WRAP(void *, dlopen, const char *path, int flags)
{
    return confined ? NULL : real_dlopen(path, flags);
}
