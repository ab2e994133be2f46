#include "machines.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strings.h"

static char root[64];

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    (void)info;
    (void)kind;
    (void)where;
    return remove(path);
}

static void remove_tree(void)
{
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *machine_path(const char *path)
{
    static char whole[2048];
    snprintf(whole, sizeof whole, "%s/%s", root, path);
    for (char *slash = strchr(whole, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(whole, 0777);
        *slash = '/';
    }
    return whole;
}

void put_file(const char *path, const void *bytes, size_t length)
{
    FILE *file = fopen(machine_path(path), "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, length, file), length);
    assert_int_equal(fclose(file), 0);
}

void put_text_file(const char *path, const char *text)
{
    put_file(path, text, strlen(text));
}

/* "path = text", with \n for a newline; or "path -> target". */
static void lay_out(char *line)
{
    char *link = strstr(line, " -> ");
    char *text = strstr(line, " = ");
    if (link) {
        *link = '\0';
        link[4 + strcspn(link + 4, "\n")] = '\0';
        assert_int_equal(symlink(link + 4, machine_path(line)), 0);
    } else if (text && *line != '#') {
        *text = '\0';
        for (char *escape = strstr(text + 1, "\\n"); escape; escape = strstr(escape, "\\n")) {
            *escape = '\n';
            memmove(escape + 1, escape + 2, strlen(escape + 2) + 1);
        }
        put_text_file(line, text + 3);
    }
}

void use_machine(const char *tree)
{
    static const char *const variables[] = {
        "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
        "STANDIN_GPUS",         "STANDIN_FAULTS",    "STANDIN_CUDA_ORDER"};
    for (size_t i = 0; i < COUNT(variables); i++)
        unsetenv(variables[i]);
    if (!*root) {
        snprintf(root, sizeof root, "machine-%ld", (long)getpid());
        atexit(remove_tree);
    }
    remove_tree();
    setenv("TRAINFIT_SYSROOT", root, 1);
    if (!tree)
        return;
    char line[1024];
    snprintf(line, sizeof line, TEST_DATA "/machines/%s.txt", tree);
    FILE *file = fopen(line, "r");
    assert_non_null(file);
    while (fgets(line, sizeof line, file))
        lay_out(line);
    fclose(file);
}

void use_gpus(const char *gpus, const char *faults)
{
    use_machine(NULL);
    setenv("STANDIN_GPUS", gpus, 1);
    setenv("STANDIN_FAULTS", faults, 1);
}

trainfit_options *options_of(const char *command, const char *format, ...)
{
    char words[1024];
    FORMAT_INTO(words, format);
    trainfit_options *options = NULL;
    trainfit_error err;
    if (try_options(command, words, &options, &err) != TRAINFIT_OK)
        fail_msg("%s", err.message);
    return options;
}
