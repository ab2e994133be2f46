/* Takes the records' windows in order of time. Each GPU and each host remembers how far it has been
 * counted, so time that several ranks saw counts once. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/monitor/cpu_trail.h"
#include "host/monitor/record.h"

typedef struct {
    record_reader reader;
    int32_t *rows;     /* where each of its GPUs is in the merged tally */
    int32_t host;      /* the first source from the same machine */
    double host_until; /* if that is this one: how far the machine's energy has been counted */
    double offset;     /* of its start from the first source's */
    double due;        /* when its next window starts; or when it ends, if it has none */
    bool has_window;
    cpu_trail cpu;
} source;

typedef struct {
    double until;
    double peak[LEVELS]; /* of its latest window, while that lasts */
} gpu_cursor;

typedef struct {
    usage *out;
    source *sources;
    int32_t count;
    int64_t kept_open; /* how many of the sources; the others are opened for each window */
    source **heap;     /* the earliest due is first */
    int32_t waiting;
    gpu_cursor *cursors;
    double began, until, peak_sum[LEVELS], peak_count[LEVELS];
    char *line;
    trainfit_error *err;
} merger;

static bool same_gpu(const gpu_identity *a, const gpu_identity *b)
{
    if (*a->uuid || *b->uuid)
        return strcmp(a->uuid, b->uuid) == 0;
    return strcmp(a->host, b->host) == 0 && strcmp(a->bus, b->bus) == 0 &&
           (*a->bus || strcmp(a->label, b->label) == 0);
}

static trainfit_status match_gpus(merger *m)
{
    size_t most = 1;
    for (int32_t i = 0; i < m->count; i++)
        most += (size_t)m->sources[i].reader.window.count;
    gpu_identity *all = m->out->gpus = malloc(most * sizeof *all);
    int32_t count = 0;
    for (source *s = m->sources; all && s < m->sources + m->count; s++) {
        s->rows = calloc((size_t)s->reader.window.count + 1, sizeof *s->rows);
        if (!s->rows)
            return out_of_memory(m->err);
        int32_t earlier = count; /* a record's own GPUs are all different */
        for (int32_t i = 0; i < s->reader.window.count; i++) {
            int32_t row = 0;
            while (row < earlier && !same_gpu(&all[row], &s->reader.gpus[i]))
                row++;
            s->rows[i] = row < earlier ? row : count;
            if (row == earlier)
                all[count++] = s->reader.gpus[i];
            /* A rank that started late found the others' memory there. */
            double *before = &all[s->rows[i]].bytes_before;
            *before = fmin(*before, s->reader.gpus[i].bytes_before);
        }
    }
    m->cursors = calloc(most, sizeof *m->cursors);
    m->out->busy = calloc(most, sizeof *m->out->busy);
    if (!all || !m->cursors || !m->out->busy || !tally_init(&m->out->tally, count))
        return out_of_memory(m->err);
    for (int32_t i = 0; i < count; i++)
        m->cursors[i] = (gpu_cursor){-INFINITY, {NAN, NAN, NAN, NAN}};
    return TRAINFIT_OK;
}

static trainfit_status open_source(merger *m, const char *path)
{
    source *s = &m->sources[m->count++];
    TRY(record_reader_open(&s->reader, path, m->line, m->out, m->err));
    if (m->count > m->kept_open)
        record_put_aside(&s->reader);
    const run_summary *run = &s->reader.run;
    s->offset = run->started - m->sources->reader.run.started;
    s->host_until = -INFINITY;
    s->host = m->count - 1;
    for (int32_t i = m->count - 2; i >= 0; i--) {
        const record_reader *other = &m->sources[i].reader;
        if (strcmp(other->run.host, run->host) != 0)
            continue;
        s->host = i;
        if (other->run.started == run->started &&
            !(other->run.rank < run->rank || other->run.rank > run->rank)) {
            add_note(&m->out->notes, NOTE_WARNING, "repeated_record",
                     "%s is the same run as %s, and counts once.", path, other->path);
            record_reader_free(&s->reader);
            m->sources[--m->count] = (source){0};
            break;
        }
    }
    return TRAINFIT_OK;
}

/* The share of a window that lies beyond `*until`, which then moves to its end. */
static double claim(double *until, double start, double seconds)
{
    const double rounding_seconds = 1e-5; /* of the times in a file */
    double overlap = *until - start;
    *until = fmax(*until, start + seconds);
    return overlap < rounding_seconds ? 1 : fmax(0, 1 - overlap / seconds);
}

static void set_peak(merger *m, gpu_cursor *c, level which, double peak)
{
    m->peak_sum[which] = add_known(add_known(m->peak_sum[which], -c->peak[which]), peak);
    m->peak_count[which] += !isnan(peak) - !isnan(c->peak[which]);
    c->peak[which] = peak;
}

/* The record's own total is exact. Other records' GPUs join it at their latest windows' peaks. */
static double total_peak(merger *m, const source *s, level which)
{
    const tally *w = &s->reader.window;
    double own_sum = 0;
    double own_count = 0;
    for (int32_t i = 0; i < w->count; i++) {
        double peak = w->gpus[i].column[GPU_PEAK + which];
        set_peak(m, &m->cursors[s->rows[i]], which, peak);
        own_sum = add_known(own_sum, peak);
        own_count += !isnan(peak);
    }
    double own = w->run[RUN_PEAK + which];
    if (m->peak_count[which] == own_count)
        return own;
    double others = m->peak_sum[which] - own_sum;
    return level_adds_up(which) ? add_known(own, others)
                                : add_known(own * own_count, others) / m->peak_count[which];
}

static void count_window(merger *m, source *s)
{
    const tally *w = &s->reader.window;
    double seconds = w->run[RUN_SECONDS];
    double start = s->reader.run.started + s->reader.window_start;
    m->began = fmin(m->began, s->due);
    history_add_host_bytes(m->out->history, w->run[RUN_HOST_BYTES], start, seconds);
    follow_cpu(&s->cpu, m->out->history, s->reader.run.started, s->reader.window_start + seconds,
               w->run[RUN_CPU_SECONDS], s->reader.last_scan);
    for (int32_t i = 0; i < w->count; i++) {
        int32_t row = s->rows[i];
        double share = claim(&m->cursors[row].until, s->due, seconds);
        add_row(m->out->tally.gpus[row].column, w->gpus[i].column, GPU_SUMS, GPU_COLUMNS, share);
        follow_gpu(&m->out->busy[row], &w->gpus[i], s->due - m->began, share);
        history_add_gpu(m->out->history, row, &w->gpus[i], start, seconds);
    }
    double run[RUN_COLUMNS];
    memcpy(run, w->run, sizeof run);
    run[RUN_SECONDS] *= claim(&m->until, s->due, seconds);
    run[RUN_HOST_JOULES] *= claim(&m->sources[s->host].host_until, s->due, seconds);
    for (level which = 0; which < LEVELS; which++)
        run[RUN_PEAK + which] = total_peak(m, s, which);
    add_row(m->out->tally.run, run, RUN_SUMS, RUN_COLUMNS, 1);
}

static void finish_source(merger *m, source *s)
{
    const record_reader *r = &s->reader;
    finish_cpu(&s->cpu, m->out->history, r->run.started);
    for (int32_t i = 0; i < r->window.count; i++) {
        gpu_cursor *c = &m->cursors[s->rows[i]];
        for (level which = 0; which < LEVELS && c->until <= s->due + 1e-3; which++)
            set_peak(m, c, which, NAN);
    }
    m->out->runs[s - m->sources] = r->run;
    double ranks = fmax(r->run.ranks, m->count > 1 ? r->run.rank + 1 : 0);
    if (ranks > (double)m->out->expected_ranks)
        m->out->expected_ranks = (int64_t)ranks;
    if (r->first_damaged)
        add_note(&m->out->notes, NOTE_WARNING, "damaged_record",
                 "%s is damaged from line %lld; lines that cannot be read are left out.", r->path,
                 (long long)r->first_damaged);
    else if (!r->run.complete)
        add_note(&m->out->notes, NOTE_WARNING, "incomplete_record",
                 "%s is incomplete: its run was killed, or is still going.", r->path);
}

static trainfit_status advance(merger *m, source *s)
{
    TRY(record_next_window(&s->reader, m->out, &s->has_window, m->err));
    if (s - m->sources >= m->kept_open)
        record_put_aside(&s->reader);
    s->due = s->offset + (s->has_window ? s->reader.window_start : s->reader.run.seconds);
    return TRAINFIT_OK;
}

static void sift_down(merger *m, int32_t at)
{
    for (int32_t child = 2 * at + 1; child < m->waiting; at = child, child = 2 * at + 1) {
        child += child + 1 < m->waiting && m->heap[child + 1]->due < m->heap[child]->due;
        source *parent = m->heap[at];
        if (parent->due <= m->heap[child]->due)
            return;
        m->heap[at] = m->heap[child];
        m->heap[child] = parent;
    }
}

static trainfit_status begin_history(merger *m)
{
    double earliest = INFINITY;
    for (const source *s = m->sources; s < m->sources + m->count; s++)
        earliest = fmin(earliest, s->reader.run.started);
    m->out->history = history_new(earliest, m->out->tally.count);
    return m->out->history ? TRAINFIT_OK : out_of_memory(m->err);
}

/* Why two records cannot be of one launch; or NULL. Machines' clocks differ, so time counts only
 * on one machine, and only where there are no ranks to go by. */
static const char *sign_of_two_launches(const run_summary *a, const run_summary *b)
{
    if (a->rank == b->rank)
        return "they are of the same rank";
    if (islessgreater(a->ranks, b->ranks))
        return "their numbers of ranks differ";
    bool apart = a->started > b->started + b->seconds || b->started > a->started + a->seconds;
    if (apart && (isnan(a->rank) || isnan(b->rank)) && strcmp(a->host, b->host) == 0)
        return "one ended before the other began";
    return NULL;
}

static trainfit_status check_one_launch(const merger *m)
{
    for (const source *a = m->sources; a < m->sources + m->count; a++)
        for (const source *b = a + 1; b < m->sources + m->count; b++) {
            const char *sign = sign_of_two_launches(&a->reader.run, &b->reader.run);
            if (sign)
                return refuse(m->err,
                              "%s and %s are from two launches, as %s; give the records of one "
                              "launch at a time",
                              a->reader.path, b->reader.path, sign);
        }
    return TRAINFIT_OK;
}

static trainfit_status merge(merger *m, const char *const *paths)
{
    for (; *paths; paths++)
        TRY(open_source(m, *paths));
    TRY(match_gpus(m));
    if (m->out->keeps_history)
        TRY(begin_history(m));
    m->out->run_count = m->waiting = m->count;
    for (int32_t i = m->count - 1; i >= 0; i--) {
        m->heap[i] = &m->sources[i];
        TRY(advance(m, m->heap[i]));
        sift_down(m, i);
    }
    while (m->waiting > 0) {
        source *s = m->heap[0];
        if (s->has_window) {
            count_window(m, s);
            TRY(advance(m, s));
        } else {
            finish_source(m, s);
            m->heap[0] = m->heap[--m->waiting];
        }
        sift_down(m, 0);
    }
    TRY(check_one_launch(m));
    review_usage(m->out);
    return m->out->notes.lost ? out_of_memory(m->err) : TRAINFIT_OK;
}

trainfit_status merge_records(const char *const *paths, usage *out, trainfit_error *err)
{
    size_t count = 0;
    while (paths && paths[count])
        count++;
    if (count == 0)
        return refuse(err, "no record named; give the files that 'trainfit run --record' wrote");
    merger m = {.out = out, .began = INFINITY, .until = -INFINITY, .err = err};
    m.kept_open = sysconf(_SC_OPEN_MAX) / 2; /* the rest is for the program */
    m.sources = calloc(count, sizeof *m.sources);
    m.heap = calloc(count, sizeof(source *));
    m.line = malloc(LONGEST_RECORD_LINE);
    out->runs = calloc(count, sizeof *out->runs);
    trainfit_status status =
        m.sources && m.heap && m.line && out->runs ? merge(&m, paths) : out_of_memory(err);
    for (int32_t i = 0; i < m.count; i++) {
        record_reader_free(&m.sources[i].reader);
        free(m.sources[i].rows);
    }
    free(m.sources);
    free(m.heap);
    free(m.line);
    free(m.cursors);
    return status;
}
