/* The kernel's backstop, for programs that do not go through the overlay. */
#pragma once

/* From now on this process and its children may write only in `folders`, which are strings up to an
 * empty one, and to their standard streams. Does nothing where the kernel cannot. */
void forbid_other_writes(const char *folders);
