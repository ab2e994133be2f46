#define _GNU_SOURCE /* NOLINT: the C library's own switch, for O_PATH */
#include "host/confine/landlock.h"

#ifdef __linux__

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel's interface, which the headers of older systems lack. */
enum { CREATE_RULESET = 444, ADD_RULE = 445, RESTRICT_SELF = 446 };
enum { ASK_VERSION = 1, PATH_BENEATH = 1 };
enum {
    WRITE_FILE = 1 << 1,
    REMOVE_OR_MAKE = 0x1ff << 4,
    MOVE_BETWEEN_FOLDERS = 1 << 13, /* since version 2 */
    TRUNCATE = 1 << 14,             /* since version 3 */
};

typedef struct __attribute__((packed)) {
    uint64_t rights;
    int32_t fd;
} path_rule;

static void allow(long rules, int fd, uint64_t rights)
{
    syscall(ADD_RULE, rules, PATH_BENEATH, &(path_rule){rights, fd}, 0);
}

void forbid_other_writes(const char *folders)
{
    /* Version 1 forbids every rename from one folder to another, even inside the overlay. */
    long version = syscall(CREATE_RULESET, NULL, (size_t)0, ASK_VERSION);
    if (version < 2)
        return;
    uint64_t on_files = version >= 3 ? WRITE_FILE | TRUNCATE : WRITE_FILE;
    uint64_t rights = on_files | REMOVE_OR_MAKE | MOVE_BETWEEN_FOLDERS;
    long rules = syscall(CREATE_RULESET, &rights, sizeof rights, 0);
    if (rules < 0)
        return;
    for (; *folders; folders += strlen(folders) + 1) {
        int fd = open(folders, O_RDONLY | O_PATH | O_CLOEXEC);
        if (fd >= 0) {
            allow(rules, fd, rights);
            close(fd);
        }
    }
    /* Opening /dev/stderr opens the file that it has been sent to. */
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat info;
        if (fstat(fd, &info) == 0 && !S_ISDIR(info.st_mode))
            allow(rules, fd, on_files);
    }
    prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
    syscall(RESTRICT_SELF, rules, 0);
    close((int)rules);
}

#else

void forbid_other_writes(const char *folders)
{
    (void)folders;
}

#endif
