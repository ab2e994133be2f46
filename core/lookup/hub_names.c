#include "lookup/hub_names.h"

#include <string.h>

#include "base/strings.h"

size_t name_part_length(const char *text)
{
    size_t length =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return length <= LONGEST_NAME_PART && *text != '.' && *text != '-' ? length : 0;
}

bool is_hub_name(const char *name)
{
    size_t owner = name_part_length(name);
    if (!owner || name[owner] != '/' || strstr(name, "..") || strstr(name, "--"))
        return false;
    const char *rest = name + owner + 1;
    const char *extension = strrchr(rest, '.');
    /* A mistyped path is nothing to send anywhere. */
    return *rest && !rest[name_part_length(rest)] &&
           !(extension && position_in(".json|.yaml|.yml", extension) >= 0);
}

bool is_revision(const char *revision)
{
    return *revision && !revision[name_part_length(revision)];
}

bool is_commit(const char *revision)
{
    return strlen(revision) == 40 && !revision[strspn(revision, "0123456789abcdef")];
}
