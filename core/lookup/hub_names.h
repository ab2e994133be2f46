#pragma once

#include "base/common.h"

enum { LONGEST_NAME_PART = 96 };

/* Of the owner, name or branch at the start of `text`; 0 if there is none. */
size_t name_part_length(const char *text);

/* Whether it is "owner/name", and so safe in a path and a URL. The same for a revision. */
bool is_hub_name(const char *name);
bool is_revision(const char *revision);

/* Whether it is a commit's whole hash, so that its files never change. */
bool is_commit(const char *revision);
