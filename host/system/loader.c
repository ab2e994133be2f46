#define _GNU_SOURCE /* NOLINT: the C library's own switch, for dladdr */
#include "host/system/loader.h"

#include <dlfcn.h>
#include <string.h>

#include "base/strings.h"

bool says_not_installed(const char *words, const char *names)
{
    char first[128] = "";
    next_item(&names, '|', first, sizeof first);
    return strstr(words, first) && strstr(words, "o such file");
}

static void *try_library(const char *name, bool first, trainfit_error *why)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    const char *words = library || !why ? NULL : dlerror();
    if (!words)
        return library;
    if (first || !says_not_installed(words, name))
        describe(why, "%s", words);
    return NULL;
}

void *load_library(const char *path, const char *names, trainfit_error *why)
{
    if (*path)
        return try_library(path, true, why);
    char name[128];
    void *library = NULL;
    for (int tried = 0; !library && next_item(&names, '|', name, sizeof name); tried++)
        library = try_library(name, tried == 0, why);
    return library;
}

const char *file_with_symbol(void *library, const char *symbol)
{
    Dl_info found = {0};
    void *address = dlsym(library, symbol);
    return address && dladdr(address, &found) ? found.dli_fname : NULL;
}
