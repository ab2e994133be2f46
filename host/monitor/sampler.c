#include "host/monitor/sampler.h"

#include <stdlib.h>

#include "base/strings.h"
#include "host/device/discovery.h"
#include "host/system/clock.h"

enum { MOST_PROCESSES = 256 };

trainfit_status sampler_open(sampler *s, const char *label, process_tree processes,
                             trainfit_error *err)
{
    s->processes = processes;
    s->time = s->cpu_seconds = NAN;
    TRY(catalogue_load(&s->catalogue, err));
    TRY(machine_open(&s->machine, &s->catalogue, err));
    TRY(machine_select(&s->machine, label, &s->gpus, err));
    int32_t count = *label ? s->gpus->type != DEVICE_CPU : s->machine.count - 1;
    s->host_energy = rapl_open(&s->machine);
    s->meters = calloc((size_t)count + 1, sizeof *s->meters);
    if (!s->meters || !tally_init(&s->slice, count))
        return out_of_memory(err);
    for (int32_t i = 0; i < count; i++)
        s->meters[i] = new_meter();
    return TRAINFIT_OK;
}

void sampler_close(sampler *s)
{
    tally_free(&s->slice);
    free(s->meters);
    process_tree_free(&s->processes);
    machine_close(&s->machine);
    catalogue_free(&s->catalogue);
}

/* An older driver gives the host's pids, which mean nothing in a container. So pids that are not
 * seen here count as others' only beside one of ours, or before the command has started. */
static void check_sharing(sampler *s, device *d, bool first, double *row)
{
    gpu_process list[MOST_PROCESSES];
    int count = d->processes ? d->processes(d, list, MOST_PROCESSES) : -1;
    int kinds[PROCESS_UNSEEN + 1] = {0};
    for (int i = 0; i < count; i++) {
        kinship kind = kinship_of(&s->processes, list[i].pid);
        kinds[kind]++;
        if (kind == PROCESS_OURS)
            row[GPU_OWN_BYTES] = add_known(row[GPU_OWN_BYTES], list[i].bytes);
    }
    bool unseen_are_others = kinds[PROCESS_OURS] || (first && s->processes.launcher);
    if (kinds[PROCESS_OTHER] || (kinds[PROCESS_UNSEEN] && unseen_are_others))
        row[GPU_SHARED] = 1;
    else
        row[GPU_SHARED] = count < 0 || kinds[PROCESS_UNSEEN] ? SHARING_UNKNOWN : 0;
}

static void total_levels(tally *t)
{
    for (level which = 0; which < LEVELS; which++) {
        double sum = NAN;
        int known = 0;
        for (const gpu_row *row = t->gpus; row < t->gpus + t->count; row++) {
            sum = add_known(sum, row->column[GPU_PEAK + which]);
            known += !isnan(row->column[GPU_PEAK + which]);
        }
        t->run[RUN_PEAK + which] = level_adds_up(which) || !known ? sum : sum / known;
    }
}

static void read_host(sampler *s, double now, bool first)
{
    double *run = s->slice.run;
    bool scanned = process_tree_update(&s->processes, now);
    double cpu = s->processes.cpu_seconds;
    if (!s->processes.launcher)
        cpu = add_known(cpu, clock_seconds(CLOCK_PROCESS_CPUTIME_ID));
    run[RUN_CPU_SECONDS] = first ? 0 * cpu : cpu - s->cpu_seconds;
    run[RUN_HOST_BYTES] = s->processes.bytes;
    run[RUN_HOST_JOULES] = rapl_joules(s->host_energy) * !first;
    s->cpu_seconds = cpu;
    s->first_cpu_seconds = first ? cpu : s->first_cpu_seconds;
    if (scanned)
        s->last_scan = (cpu_reading){now - s->start, cpu - s->first_cpu_seconds};
}

void take_sample(sampler *s)
{
    const double sharing_gap_seconds = 1;
    bool first = isnan(s->time);
    double now = clock_seconds(CLOCK_MONOTONIC);
    s->start = first ? now : s->start;
    s->slice.run[RUN_SECONDS] = first ? 0 : now - s->time;
    s->slice.run[RUN_SAMPLES] = 1;
    s->time = now;
    for (int32_t i = 0; i < s->slice.count; i++) {
        reading r = read_device(&s->gpus[i]);
        meter_read(&s->meters[i], &r, now, &s->slice.gpus[i]);
    }
    total_levels(&s->slice);
    read_host(s, now, first);
    if (now < s->sharing_due)
        return;
    for (int32_t i = 0; i < s->slice.count; i++)
        check_sharing(s, &s->gpus[i], first, s->slice.gpus[i].column);
    s->sharing_due = now + (first ? sharing_gap_seconds / 4 : sharing_gap_seconds);
}

bool describe_gpus(const sampler *s, const run_summary *run, usage *out)
{
    out->gpus = calloc((size_t)s->slice.count + 1, sizeof *out->gpus);
    out->runs = malloc(sizeof *out->runs);
    if (!out->gpus || !out->runs || !tally_init(&out->tally, s->slice.count))
        return false;
    out->runs[0] = *run;
    out->run_count = 1;
    for (int32_t i = 0; i < s->slice.count; i++) {
        const device *d = &s->gpus[i];
        gpu_identity *g = &out->gpus[i];
        copy_string(g->label, sizeof g->label, d->label);
        copy_string(g->name, sizeof g->name, d->name);
        copy_string(g->uuid, sizeof g->uuid, d->uuid);
        copy_string(g->bus, sizeof g->bus, d->bus);
        copy_string(g->catalogue_id, sizeof g->catalogue_id, d->gpu ? d->gpu->id : "");
        copy_string(g->host, sizeof g->host, run->host);
        g->shares_sensor = d->shares_sensor;
        g->bytes_before = NAN;
    }
    copy_notes(&out->notes, &s->machine.notes);
    return !out->notes.lost;
}

/* What the job's processes hold already; NAN if the driver does not say. */
static double own_bytes(sampler *s, device *d)
{
    gpu_process list[MOST_PROCESSES];
    int count = d->processes ? d->processes(d, list, MOST_PROCESSES) : -1;
    double bytes = count < 0 ? NAN : 0;
    for (int i = 0; i < count; i++) {
        kinship kind = kinship_of(&s->processes, list[i].pid);
        if (kind != PROCESS_OTHER)
            bytes += kind == PROCESS_OURS ? list[i].bytes : NAN;
    }
    return bytes;
}

void note_memory_before(sampler *s, usage *out)
{
    for (int32_t i = 0; i < s->slice.count; i++) {
        double own = s->processes.launcher ? 0 : own_bytes(s, &s->gpus[i]);
        double others = s->slice.gpus[i].column[GPU_PEAK + MEMORY] - own;
        out->gpus[i].bytes_before = others < 0 ? 0 : others;
    }
}
