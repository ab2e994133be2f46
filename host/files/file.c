#include "host/files/file.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

reason reason_for(int code)
{
    reason words = {"unknown error"};
    strerror_r(code, words.text, sizeof words.text);
    return words;
}

void expand_home(char *path, size_t size)
{
    const char *home = getenv("HOME");
    if (strncmp(path, "~/", 2) != 0 || !home || !*home || strlen(home) + strlen(path) > size)
        return;
    size_t length = strlen(home);
    memmove(path + length, path + 1, strlen(path));
    memcpy(path, home, length); /* NOLINT(bugprone-not-null-terminated-result) */
}

static const char *remedy_for(int code)
{
    if (code == EPIPE)
        return "its reader has gone";
    if (code == ENXIO)
        return "if it is a pipe, start its reader first";
    if (code == EINTR)
        return "a signal ended the wait for the pipe's other end";
    return code == EFBIG ? "check the disk, and the limit that ulimit -f sets" : "check the disk";
}

trainfit_status file_fault(const char *path, int code, trainfit_error *err)
{
    bool users = code == ENOENT || code == ENOTDIR || code == EISDIR || code == EACCES ||
                 code == EPERM || code == EBADF || code == ENAMETOOLONG || code == ELOOP;
    return fail_with(err, users ? TRAINFIT_INVALID : TRAINFIT_IO, "%s: %s; %s", path,
                     reason_for(code).text,
                     users ? "check the path and its permissions" : remedy_for(code));
}

/* Does not ask for the size: pipes have none. */
static trainfit_status read_all(FILE *file, const char *path, int limit_mib, char **text,
                                size_t *length, trainfit_error *err)
{
    const size_t limit = limit_mib * MIB;
    for (size_t capacity = 16 * KIB;; capacity = capacity * 4 < limit ? capacity * 4 : limit + 1) {
        char *grown = realloc(*text, capacity + 1);
        if (!grown)
            return out_of_memory(err);
        *text = grown;
        *length += fread(grown + *length, 1, capacity - *length, file);
        grown[*length] = '\0';
        if (ferror(file))
            return file_fault(path, errno, err);
        if (*length > limit)
            return refuse(err, "%s: larger than the limit of %d MiB; give the config, not weights",
                          path, limit_mib);
        if (*length < capacity)
            return TRAINFIT_OK;
    }
}

static trainfit_status from_utf16(const char *path, char **text, size_t *length,
                                  trainfit_error *err)
{
    size_t room = *length * 2;
    char *utf8 = malloc(room + 1);
    if (!utf8)
        return out_of_memory(err);
    char *in = *text;
    char *out = utf8;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool converted = (intptr_t)converter != -1;
    if (converted) {
        converted = iconv(converter, &in, length, &out, &room) != (size_t)-1;
        iconv_close(converter);
    }
    *out = '\0';
    free(*text);
    *text = utf8;
    *length = (size_t)(out - utf8);
    return converted ? TRAINFIT_OK : refuse(err, "%s: broken UTF-16; save it as UTF-8", path);
}

static trainfit_status decode(const char *path, char **text, size_t *length, trainfit_error *err)
{
    if (strncmp(*text, "\xff\xfe", 2) == 0 || strncmp(*text, "\xfe\xff", 2) == 0)
        TRY(from_utf16(path, text, length, err));
    if (strncmp(*text, "\xef\xbb\xbf", 3) == 0) {
        *length -= 3;
        memmove(*text, *text + 3, *length + 1);
    }
    if (strlen(*text) != *length)
        return refuse(err, "%s: not UTF-8 text; give the config, saved as UTF-8", path);
    return TRAINFIT_OK;
}

trainfit_status read_text_stream(FILE *file, const char *name, int limit_mib, char **text,
                                 size_t *length, trainfit_error *err)
{
    *text = NULL;
    *length = 0;
    trainfit_status status = read_all(file, name, limit_mib, text, length, err);
    if (status == TRAINFIT_OK)
        status = decode(name, text, length, err);
    if (status != TRAINFIT_OK) {
        free(*text);
        *text = NULL;
    }
    return status;
}

trainfit_status read_text_file(const char *path, int limit_mib, char **text, size_t *length,
                               trainfit_error *err)
{
    *text = NULL;
    *length = 0;
    FILE *file = fopen(path, "rb");
    if (!file)
        return errno == ENOMEM ? out_of_memory(err) : file_fault(path, errno, err);
    trainfit_status status = read_text_stream(file, path, limit_mib, text, length, err);
    fclose(file);
    return status;
}

trainfit_status read_json_file(const char *path, json_object **out, trainfit_error *err)
{
    char *text = NULL;
    size_t length = 0;
    *out = NULL;
    TRY(read_text_file(path, CONFIG_LIMIT_MIB, &text, &length, err));
    trainfit_status status = parse_own_json(path, text, out, err);
    free(text);
    return status;
}
