#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/strings.h"
#include "formats/json_writer.h"
#include "host/files/file_writer.h"
#include "host/monitor/command_names.h"
#include "host/monitor/record.h"
#include "host/system/launch.h"
#include "host/system/signals.h"

enum { NUMBER_ROOM = 28 };

static const double write_every_seconds = 0.5;
static const double longest_window_seconds = 60;
static const double windows_in_a_run = 1200; /* a window is that part of the time so far */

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

static void put_json(record_writer *w, json_writer *json)
{
    char *text = json_finish(json, false);
    w->fault = ENOMEM;
    if (text)
        put_line(w, text, strlen(text), true);
    free(text);
    json_free(&json->tree);
}

static void put_command(json_place list, const char *const *command, bool with_arguments)
{
    command_names names = names_in_command(command);
    const char *const *words = with_arguments ? command : names.words;
    for (int i = 0; words[i] && i < MOST_ARGUMENTS; i++) {
        char word[2048];
        copy_string(word, sizeof word, words[i]);
        make_printable(word);
        put_string(list, NULL, word);
    }
}

static void put_header(json_writer *json, const char *const *command, double interval,
                       const usage *about)
{
    json_place root = json_begin(json, RECORD_FORMAT);
    put_real(root, "started", about->runs->started);
    put_string(root, "host", about->runs->host);
    put_count(root, "rank", about->runs->rank);
    put_count(root, "ranks", about->runs->ranks);
    put_real(root, "interval_seconds", interval);
    json_place words = put_list(root, "command");
    if (command)
        put_command(words, command, about->keeps_arguments);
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
}

static trainfit_status begin_record(record_writer *w, const char *path, const char *header,
                                    usage *about, trainfit_error *err)
{
    growing_file file;
    if (begin_file(path, header, &file, err) != TRAINFIT_OK)
        return TRAINFIT_IO;
    w->fd = file.fd;
    w->seekable = file.seekable;
    w->settled = (off_t)strlen(header) + 1;
    make_printable(file.path);
    about->record = strdup(file.path);
    return about->record ? TRAINFIT_OK : out_of_memory(err);
}

trainfit_status record_open(record_writer *w, const char *pattern, const char *const *command,
                            double interval, usage *about, trainfit_error *err)
{
    *w = (record_writer){.fd = -1};
    if (!*pattern)
        return TRAINFIT_OK;
    w->line_size = (size_t)(about->tally.count * GPU_COLUMNS + RUN_COLUMNS + 6) * NUMBER_ROOM;
    w->line = malloc(w->line_size);
    if (!w->line || !tally_init(&w->window, about->tally.count))
        return out_of_memory(err);

    char path[LONGEST_PATH];
    expand_name(pattern, about->runs->host, about->runs->rank, path, sizeof path);
    json_writer json = {0};
    put_header(&json, command, interval, about);
    char *header = json_finish(&json, false);
    trainfit_status status =
        header ? begin_record(w, path, header, about, err) : out_of_memory(err);
    free(header);
    json_free(&json.tree);
    return status;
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
    out = stpcpy(print_row(out, w->window.run, RUN_COLUMNS), ",\"scan\":");
    const double scan[] = {w->last_scan.at, w->last_scan.seconds};
    out = stpcpy(print_row(out, scan, COUNT(scan)), ",\"gpus\":[");
    for (int32_t i = 0; i < w->window.count; i++)
        out = print_row(stpcpy(out, i ? "," : ""), w->window.gpus[i].column, GPU_COLUMNS);
    out = stpcpy(out, "]}");
    if (put_line(w, w->line, (size_t)(out - w->line), settles) && settles) {
        w->window_start += w->window.run[RUN_SECONDS];
        tally_clear(&w->window);
    }
}

void record_add(record_writer *w, const tally *slice, cpu_reading last_scan, double elapsed)
{
    if (w->fd < 0)
        return;
    tally_add(&w->window, slice, 1);
    w->last_scan = last_scan;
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
        add_note(&about->notes, NOTE_WARNING, "incomplete_record",
                 "The record is incomplete: %s: %s.", about->record, reason_for(w->fault).text);
    free(w->line);
    tally_free(&w->window);
    *w = (record_writer){.fd = -1};
}
