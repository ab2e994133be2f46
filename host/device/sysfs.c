#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/strings.h"
#include "host/device/backend.h"

struct sensor {
    int fd;
};

static bool read_path(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    size_t end = length > 0 ? (size_t)length : 0;
    text[end > 0 && text[end - 1] == '\n' ? end - 1 : end] = '\0';
    return length > 0;
}

bool read_text(char *text, size_t size, const char *format, ...)
{
    char path[PATH_SIZE];
    FORMAT_INTO(path, format);
    return read_path(path, text, size);
}

static double leading_value(const char *text)
{
    char *end = NULL;
    double value = strtod(text, &end);
    return end > text && isfinite(value) ? value : NAN;
}

double read_number(const char *format, ...)
{
    char path[PATH_SIZE];
    char text[64];
    FORMAT_INTO(path, format);
    read_path(path, text, sizeof text);
    return leading_value(text);
}

double keyed_number(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, key, length) == 0 && strspn(line + length, ": \t") > 0)
            return leading_value(line + length + strspn(line + length, ": \t"));
    }
    return NAN;
}

static int stops_glob(const char *path, int code)
{
    (void)path;
    return code == ENOMEM;
}

glob_t find_paths(machine *m, const char *format, ...)
{
    char pattern[PATH_SIZE];
    FORMAT_INTO(pattern, format);
    glob_t found = {0};
    int fault = glob(pattern, 0, stops_glob, &found);
    if (m && fault && fault != GLOB_NOMATCH)
        m->failed = true;
    if (fault) {
        globfree(&found);
        found = (glob_t){0};
    }
    return found;
}

static void close_sensor(void *s)
{
    close(((sensor *)s)->fd);
}

sensor *open_sensor(machine *m, const char *format, ...)
{
    char path[PATH_SIZE];
    FORMAT_INTO(path, format);
    sensor *s = machine_alloc(m, sizeof *s);
    if (!s)
        return NULL;
    s->fd = open(path, O_RDONLY | O_CLOEXEC);
    return s->fd >= 0 && on_close(m, close_sensor, s) ? s : NULL;
}

size_t sensor_bytes(const sensor *s, void *buffer, size_t size)
{
    ssize_t length = s ? pread(s->fd, buffer, size, 0) : 0;
    return length > 0 ? (size_t)length : 0;
}

double sensor_number(const sensor *s)
{
    char text[32];
    text[sensor_bytes(s, text, sizeof text - 1)] = '\0';
    return leading_value(text);
}

void pci_address(machine *m, const char *link, char *address, size_t size)
{
    char target[PATH_MAX];
    const char *name = realpath(link, target) ? strrchr(target, '/') : NULL;
    m->failed |= !name && errno == ENOMEM;
    copy_string(address, size, name && strchr(name, ':') ? name + 1 : "");
}

void each_drm_card(machine *m, unsigned vendor, card_fn *visit, void *context)
{
    /* In order of number; connectors, such as card0-DP-1, match none of these. */
    static const char *const numbers[] = {"[0-9]", "[0-9][0-9]", "[0-9][0-9][0-9]"};
    for (size_t digits = 0; digits < COUNT(numbers); digits++) {
        glob_t cards = find_paths(m, "%s/sys/class/drm/card%s/device", m->root, numbers[digits]);
        for (size_t i = 0; i < cards.gl_pathc; i++)
            if (read_number("%s/vendor", cards.gl_pathv[i]) == vendor)
                visit(m, cards.gl_pathv[i], context);
        globfree(&cards);
    }
}
