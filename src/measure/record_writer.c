#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json_writer.h"
#include "base/signals.h"
#include "base/strings.h"
#include "base/tree.h"
#include "measure/launcher.h"
#include "measure/record.h"
#include "measure/redact.h"

enum { NUMBER_ROOM = 28, PATH_ROOM = 4096, MOST_SIBLINGS = 100000, MOST_ARGUMENTS = 200 };

static const double write_every_seconds = 0.5;
static const double longest_window_seconds = 60;
static const double windows_in_a_run = 1200; /* a window is that part of the time so far */

/* run.jsonl, or else run.1.jsonl, run.2.jsonl and so on. A pipe or a device is used as it is. */
static int create(const char *wanted, char *path, bool *seekable)
{
    struct stat info;
    copy_string(path, PATH_ROOM, wanted);
    *seekable = stat(path, &info) != 0 || S_ISREG(info.st_mode);
    if (!*seekable)
        return open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (descriptor_named(path) >= 0) {
        *seekable = false; /* others write to it too */
        return fcntl(descriptor_named(path), F_DUPFD_CLOEXEC, 0);
    }
    make_parents(path);
    const char *name = strrchr(wanted, '/') ? strrchr(wanted, '/') + 1 : wanted;
    const char *dot = *name ? strrchr(name + 1, '.') : NULL;
    int stem = (int)(dot ? (size_t)(dot - wanted) : strlen(wanted));
    for (int sibling = 1;; sibling++) {
        int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0 || errno != EEXIST || sibling == MOST_SIBLINGS)
            return fd;
        if (snprintf(path, PATH_ROOM, "%.*s.%d%s", stem, wanted, sibling, wanted + stem) >=
            PATH_ROOM)
            return -1;
    }
}

/* Writes a line over the provisional one, with spaces to cover all of that. After a fault nothing
 * is settled, so a later write may still succeed. */
static bool put_line(record_writer *w, const char *text, size_t length, bool settles)
{
    size_t padded = (size_t)max64((int64_t)length + 1, (int64_t)w->provisional);
    if (padded > w->line_size) {
        char *grown = malloc(padded);
        if (!grown)
            return false;
        memcpy(grown, text, length);
        free(w->line);
        text = w->line = grown;
        w->line_size = padded;
    }
    memmove(w->line, text, length);
    memset(w->line + length, ' ', padded - length);
    w->line[padded - 1] = '\n';
    signal_hold hold = hold_signals(RAISED_BY_WRITES);
    errno = ENOSPC; /* what a short write means */
    ssize_t written =
        w->seekable ? pwrite(w->fd, w->line, padded, w->settled) : write(w->fd, w->line, padded);
    w->fault = written == (ssize_t)padded ? 0 : errno;
    release_signals(&hold);
    w->provisional = w->seekable && (w->fault || !settles) ? padded : 0;
    w->settled += !w->fault && settles ? (off_t)padded : 0;
    return !w->fault;
}

static bool put_json(record_writer *w, json_writer *json)
{
    const char *text = json->failed ? NULL : tree_text(json->root, 0);
    w->fault = ENOMEM;
    bool written = text && put_line(w, text, strlen(text), true);
    json_object_put(json->root);
    return written;
}

static bool put_header(record_writer *w, const char *const *command, double interval,
                       const usage *about)
{
    json_writer json = {0};
    json_place root = json_begin(&json, RECORD_FORMAT);
    put_real(root, "started", about->runs->started);
    put_string(root, "host", about->runs->host);
    put_count(root, "rank", about->runs->rank);
    put_count(root, "ranks", about->runs->ranks);
    put_real(root, "interval_seconds", interval);
    json_place words = put_list(root, "command");
    bool secret_next = false;
    for (int i = 0; command && command[i] && i < MOST_ARGUMENTS; i++) {
        char word[2048];
        redact(command[i], &secret_next, word, sizeof word);
        put_string(words, NULL, word);
    }
    json_place gpus = put_list(root, "gpus");
    for (const gpu_identity *g = about->gpus; g < about->gpus + about->tally.count; g++) {
        json_place entry = put_object(gpus, NULL);
        put_string(entry, "device", g->label);
        put_text(entry, "name", g->name);
        put_text(entry, "uuid", g->uuid);
        put_text(entry, "bus", g->bus);
        put_text(entry, "gpu", g->catalogue_id);
        put_bool(entry, "shares_sensor", g->shares_sensor);
        put_count(entry, "bytes_before", g->bytes_before);
    }
    put_all_notes(root, &about->notes);
    return put_json(w, &json);
}

bool record_open(record_writer *w, const char *pattern, const char *const *command, double interval,
                 usage *about)
{
    *w = (record_writer){.fd = -1};
    if (!*pattern)
        return true;
    w->line_size = (size_t)(about->tally.count * GPU_COLUMNS + RUN_COLUMNS + 4) * NUMBER_ROOM;
    w->line = malloc(w->line_size);
    if (!w->line || !tally_init(&w->window, about->tally.count))
        return false;

    char wanted[PATH_ROOM];
    char path[PATH_ROOM];
    expand_name(pattern, about->runs, wanted, sizeof wanted);
    w->fd = create(wanted, path, &w->seekable);
    w->fault = errno;
    if (w->fd >= 0 && !put_header(w, command, interval, about)) {
        close(w->fd);
        w->fd = -1;
        if (w->seekable)
            unlink(path);
    }
    if (w->fd < 0)
        add_note(&about->notes, NOTE_WARNING, "There is no record: %s: %s.", path,
                 reason_for(w->fault).text);
    else if ((about->record = strdup(path)))
        make_printable(about->record);
    return w->fd < 0 || about->record;
}

/* To seven decimals. printf would be a tenth of all that monitoring costs. */
static char *print_number(char *out, double value)
{
    if (!(fabs(value) < 1e18))
        return stpcpy(out, "null");
    int decimals = fabs(value) < 1e9 ? 7 : 0;
    long long rest = llround(fabs(value) * (decimals ? 1e7 : 1));
    for (; decimals > 0 && rest % 10 == 0; decimals--)
        rest /= 10;
    char digits[NUMBER_ROOM];
    char *first = digits + sizeof digits;
    *--first = '\0';
    for (int place = 0; rest > 0 || place <= decimals; place++, rest /= 10) {
        if (place > 0 && place == decimals)
            *--first = '.';
        *--first = (char)('0' + rest % 10);
    }
    return stpcpy(stpcpy(out, value < 0 ? "-" : ""), first);
}

static char *print_row(char *out, const double *row, int columns)
{
    for (int i = 0; i < columns; i++) {
        *out++ = i ? ',' : '[';
        out = print_number(out, row[i]);
    }
    return stpcpy(out, "]");
}

static void put_window(record_writer *w, bool settles)
{
    char *out = stpcpy(print_number(stpcpy(w->line, "{\"at\":"), w->window_start), ",\"run\":");
    out = stpcpy(print_row(out, w->window.run, RUN_COLUMNS), ",\"gpus\":[");
    for (int32_t i = 0; i < w->window.count; i++)
        out = print_row(stpcpy(out, i ? "," : ""), w->window.gpus[i].column, GPU_COLUMNS);
    out = stpcpy(out, "]}");
    if (put_line(w, w->line, (size_t)(out - w->line), settles) && settles) {
        w->window_start += w->window.run[RUN_SECONDS];
        tally_clear(&w->window);
    }
}

void record_add(record_writer *w, const tally *slice, double elapsed)
{
    if (w->fd < 0)
        return;
    tally_add(&w->window, slice, 1);
    double step = slice->run[RUN_SECONDS];
    if (elapsed + step / 2 - w->written_at < write_every_seconds)
        return;
    /* Windows lengthen to keep a long run's file small. Until one is full it is written again and
     * again in the same place, so that a kill still costs less than a second. */
    bool full =
        w->window.run[RUN_SECONDS] >= fmin(longest_window_seconds, elapsed / windows_in_a_run);
    put_window(w, full || !w->seekable);
    w->written_at = elapsed;
}

void record_region(record_writer *w, const char *name, double start, double seconds, double joules)
{
    if (w->fd < 0)
        return;
    bool displaces_window = w->provisional > 0;
    json_writer json = {0};
    json_place root = json_begin(&json, NULL);
    put_string(root, "region", name);
    put_real(root, "at", start);
    put_real(root, "seconds", seconds);
    put_real(root, "joules", joules);
    put_json(w, &json);
    if (displaces_window)
        put_window(w, false);
}

void record_close(record_writer *w, usage *about)
{
    if (w->fd >= 0 && about) {
        put_window(w, true);
        if (!w->fault) {
            json_writer json = {0};
            json_place root = json_begin(&json, NULL);
            put_bool(root, "end", true);
            put_count(root, "exit_code", about->runs->exit_code);
            put_json(w, &json);
        }
    }
    if (w->fd >= 0 && close(w->fd) != 0)
        w->fault = errno;
    if (w->fd >= 0 && about && w->fault)
        add_note(&about->notes, NOTE_WARNING, "The record is incomplete: %s: %s.", about->record,
                 reason_for(w->fault).text);
    free(w->line);
    tally_free(&w->window);
    *w = (record_writer){.fd = -1};
}
