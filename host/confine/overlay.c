#include "host/confine/overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strings.h"
#include "host/confine/scratch.h"
#include "host/files/file_writer.h"
#include "host/system/signals.h"

extern const unsigned char preload_bytes[];
extern const size_t preload_size; /* 0 where it cannot be built */

static const char *const passed_through[] = {"/dev", "/dev/shm", "/proc", "/sys"};

/* Returns where its real path is kept, or NULL and errno. */
static const char *add_direct(overlay_settings *settings, const char *folder)
{
    char *end = settings->direct;
    while (*end)
        end += strlen(end) + 1;
    char *real = realpath(folder, NULL);
    if (!real)
        return NULL;
    bool fits = end + strlen(real) + 2 <= settings->direct + sizeof settings->direct;
    if (fits)
        copy_string(end, strlen(real) + 1, real);
    free(real);
    errno = ENAMETOOLONG;
    return fits ? end : NULL;
}

static bool cut_last_name(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
    return slash && *path;
}

static int count_missing(const char *folder)
{
    char path[LONGEST_PATH];
    copy_string(path, sizeof path, folder);
    int count = 0;
    do {
        if (access(path, F_OK) == 0)
            break;
        const char *slash = strrchr(path, '/');
        count += !slash || slash[1];
    } while (cut_last_name(path));
    return count;
}

/* The kernel's rules need a folder that exists. One that cannot be made is left to the overlay. */
static void add_writable(overlay *o, const char *folder)
{
    char inside[LONGEST_PATH];
    int depth = count_missing(folder);
    if (!*folder || snprintf(inside, sizeof inside, "%s/.", folder) >= (int)sizeof inside)
        return;
    make_parents(inside);
    const char *path = add_direct(&o->settings, inside);
    if (path && depth > 0 && o->made_count < MOST_WRITABLE) {
        o->made[o->made_count].path = path;
        o->made[o->made_count++].depth = depth;
    }
}

void close_overlay(const overlay *o)
{
    for (int i = o->made_count - 1; i >= 0; i--) {
        char path[LONGEST_PATH];
        copy_string(path, sizeof path, o->made[i].path);
        for (int left = o->made[i].depth; left > 0 && rmdir(path) == 0; left--)
            cut_last_name(path);
    }
}

static bool write_bytes(FILE *file, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, file) == size;
}

static trainfit_status write_library(const overlay_settings *settings, trainfit_error *err)
{
    size_t at = 0;
    while (at + sizeof *settings <= preload_size &&
           memcmp(preload_bytes + at, SETTINGS_MARK, sizeof SETTINGS_MARK) != 0)
        at++;
    size_t after = at + sizeof *settings;
    if (after > preload_size)
        return refuse(err, "this build's overlay has no room for its settings; build it again");
    FILE *file = fopen(settings->library, "wbx");
    if (!file)
        return file_fault(settings->library, errno, err);
    signal_hold hold = hold_signals(RAISED_BY_WRITES);
    bool written = write_bytes(file, preload_bytes, at) &&
                   write_bytes(file, settings, sizeof *settings) &&
                   write_bytes(file, preload_bytes + after, preload_size - after);
    written = fclose(file) == 0 && written;
    int code = errno;
    release_signals(&hold);
    return written ? TRAINFIT_OK : file_fault(settings->library, code, err);
}

static trainfit_status name_part(const char *folder, const char *name, char path[LONGEST_SETTING],
                                 trainfit_error *err)
{
    if (snprintf(path, LONGEST_SETTING, "%s%s", folder, name) >= LONGEST_SETTING)
        return refuse(err, "the temporary folder's path is too long; set TMPDIR to another");
    return TRAINFIT_OK;
}

static trainfit_status make_part(const scratch *s, const char *name, char path[LONGEST_SETTING],
                                 trainfit_error *err)
{
    TRY(name_part(s->folder, name, path, err));
    return mkdir(path, S_IRWXU) == 0 ? TRAINFIT_OK : file_fault(path, errno, err);
}

trainfit_status open_overlay(const scratch *s, const confined_command *c, overlay *out,
                             trainfit_error *err)
{
    *out = (overlay){.settings.mark = SETTINGS_MARK};
    overlay_settings *settings = &out->settings;
    if (preload_size == 0)
        return fail_with(err, TRAINFIT_IO,
                         "the command was not run: keeping it from changing files needs 64-bit "
                         "Linux with glibc");
    if (strpbrk(s->folder, " :$"))
        return refuse(err, "the command was not run: LD_PRELOAD cannot name a temporary folder "
                           "with a space, a colon or a dollar sign; set TMPDIR to another");
    char path[LONGEST_SETTING];
    TRY(name_part(s->folder, "/overlay", path, err));
    remove_tree(path);
    TRY(make_part(s, "/overlay", path, err));
    TRY(make_part(s, "/overlay/staging", settings->staging, err));
    TRY(make_part(s, "/overlay/copies", settings->copies, err));
    TRY(make_part(s, "/overlay/copies" OVERLAY_PROOF, path, err));
    TRY(name_part(s->folder, "/overlay/preload.so", settings->library, err));
    TRY(name_part(s->folder, "", settings->scratch, err));
    if (c->python_startup)
        TRY(name_part(c->python_startup, "", settings->python_startup, err));
    if (!add_direct(settings, s->folder))
        return file_fault(s->folder, errno, err);
    for (size_t i = 0; i < COUNT(passed_through); i++)
        add_direct(settings, passed_through[i]);
    for (const char *const *writable = c->writable; writable && *writable; writable++)
        add_writable(out, *writable);
    return write_library(settings, err);
}
