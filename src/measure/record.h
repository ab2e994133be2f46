/* A record is JSON Lines: a header, windows of readings and regions, and an end. See
 * docs/records.md. */
#pragma once

#include <json.h>
#include <stdio.h>
#include <sys/types.h>

#include "measure/usage.h"

#define RECORD_FORMAT "trainfit-record"
enum { RECORD_VERSION = 1, LONGEST_RECORD_LINE = 1 << 20 };

/* ---- Writing. No fault is an error: it ends as a warning in `about`. ---- */

typedef struct {
    int fd; /* -1 if there is no record */
    bool seekable;
    int fault;          /* the errno of the last write, or 0 */
    off_t settled;      /* where the lines that will not change end */
    size_t provisional; /* the length of the line after them */
    char *line;
    size_t line_size;
    tally window;
    double window_start, written_at; /* seconds since the start */
} record_writer;

/* `pattern` is empty for no record. Sets `about->record`. False if memory ran out. */
bool record_open(record_writer *w, const char *pattern, const char *const *command, double interval,
                 usage *about);
void record_add(record_writer *w, const tally *slice, double elapsed);
void record_region(record_writer *w, const char *name, double start, double seconds, double joules);

/* Writes the end unless `about` is NULL, and frees the writer. */
void record_close(record_writer *w, usage *about);

/* ---- Reading ---- */

typedef struct {
    const char *path;
    FILE *file;
    json_tokener *parser;
    char *line; /* borrowed, LONGEST_RECORD_LINE long */
    int64_t line_number, first_damaged;
    run_summary run;
    gpu_identity *gpus;
    tally window;
    double window_start; /* seconds since the run's start */
} record_reader;

/* Reads the header. The reader is the caller's to record_reader_free, also on failure. */
trainfit_status record_reader_open(record_reader *r, const char *path, char *line, usage *into,
                                   trainfit_error *err);

/* Reads on to the next window, counting regions into `into`; `*found` is false at the end. */
trainfit_status record_next_window(record_reader *r, usage *into, bool *found, trainfit_error *err);
void record_reader_free(record_reader *r);

/* Merges the records in `paths`, which ends in NULL, in memory that does not grow with their
 * length. `out` must be zeroed but for `keeps_history`, and is the caller's to usage_free, also on
 * failure. */
trainfit_status merge_records(const char *const *paths, usage *out, trainfit_error *err);
