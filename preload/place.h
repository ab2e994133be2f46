/* Where a path leads, for a command that sees its own changes laid over the real files.
 *
 * The changes are a tree of copies, which mirrors the paths that the command sees:
 * - An entry in a folder of copies wins over the original of that name.
 * - A folder with an ORIGINAL_LINK also shows what is in that real folder, less the names in its
 *   GONE_FOLDER. One without is new. So renaming a copy renames the whole folder.
 * - A link that starts with MOVED_PREFIX stands for a real file that was renamed, but not changed.
 *
 * Functions that return an int give 0, or -1 and errno. */
#pragma once

#include <limits.h>

#include "host/confine/overlay_settings.h"
#include "libc.h"

#define ORIGINAL_LINK OWN_PREFIX "original"
#define OWN_MODE_MARK OWN_PREFIX "mode" /* the command has set this folder's permissions */
#define MOVED_PREFIX OWN_PREFIX "moved:"

extern overlay_settings settings;

typedef struct {
    char copy[PATH_MAX]; /* settings.copies, then the path as it is seen, which is "" for "/" */
    char original[PATH_MAX];
    bool has_copy, has_original;
    bool moved;       /* `copy` is a link with the MOVED_PREFIX */
    bool direct;      /* really written, at `original`, even if nothing is there yet */
    bool direct_root; /* and the folder above it is not */
    bool diverted;    /* the kernel would not have come here by itself */
    bool ends_in_dot; /* or in two */
    bool ends_in_slash;
    mode_t type; /* S_IFREG and the like; 0 if nothing is there */
} place;

/* What to do with a symbolic link at the path's end. A slash after it overrules KEEP_LINK only. */
typedef enum { FOLLOW_LINK, KEEP_LINK, NAME_ONLY } last_link;

static inline last_link link_rule(int at_flags)
{
    return at_flags & AT_SYMLINK_NOFOLLOW ? KEEP_LINK : FOLLOW_LINK;
}

/* Succeeds if only the last name is missing. `p->diverted` is set even after a failure. */
int locate(int folder, const char *path, last_link rule, place *p);
int locate_existing(int folder, const char *path, last_link rule, place *p);

void start_at_root(place *p);
int step_into(place *p, const char *name, size_t length);

const char *seen_path(const place *p);
const char *last_name(const place *p);
/* What the kernel is given. A folder that has not moved keeps its real identity. */
const char *real_path(const place *p);
bool is_merged(const place *p);
bool has_own_entry(const place *folder, const char *name);
