#include <stdio.h>

#include "host/report/report.h"

static void put_figures(json_place in, const figures *f)
{
    static const char *const keys[LEVELS] = {"power_watts", "utilization_percent", "memory_bytes",
                                             "temperature_c"};
    put_real(in, "energy_joules", f->joules);
    for (level which = 0; which < LEVELS; which++) {
        void (*put)(json_place, const char *, double) = which == MEMORY ? put_count : put_real;
        char key[40];
        snprintf(key, sizeof key, "mean_%s", keys[which]);
        put(in, key, f->mean[which]);
        snprintf(key, sizeof key, "peak_%s", keys[which]);
        put(in, key, f->peak[which]);
    }
    put_real(in, "throttled_seconds", f->throttled_seconds);
    put_real(in, "power_capped_seconds", f->capped_seconds);
    put_bool(in, "partial", f->partial);
}

static void put_gpu(json_place in, const gpu_identity *g, const gpu_row *row)
{
    figures f = gpu_figures(row);
    double shared = row->column[GPU_SHARED];
    put_string(in, "device", g->label);
    put_text(in, "name", g->name);
    put_text(in, "uuid", g->uuid);
    put_text(in, "gpu", g->catalogue_id);
    put_text(in, "host", g->host);
    put_real(in, "duration_seconds", row->column[GPU_SECONDS]);
    put_figures(in, &f);
    put_string(in, "energy_method", isnan(f.joules) ? NULL : energy_method(&f));
    if (shared == 0 || shared == 1)
        put_bool(in, "shared", shared == 1);
    else
        put_null(in, "shared");
}

static void put_ranks(json_place root, const usage *u)
{
    json_place list = put_list(root, "ranks");
    for (const run_summary *run = u->runs; run < u->runs + u->run_count; run++) {
        json_place in = put_object(list, NULL);
        put_count(in, "rank", run->rank);
        put_text(in, "host", run->host);
        put_bool(in, "complete", run->complete);
        put_count(in, "exit_code", run->exit_code);
        put_real(in, "duration_seconds", run->seconds);
        put_count(in, "peak_memory_bytes", run->gpu_bytes);
        put_count(in, "peak_own_memory_bytes", run->own_gpu_bytes);
        put_count(in, "peak_host_memory_bytes", run->host_bytes);
    }
    const run_summary *fullest = fullest_run(u);
    const run_summary *slowest = slowest_run(u);
    put_count(root, "fullest_rank", fullest ? fullest->rank : NAN);
    put_count(root, "slowest_rank", slowest ? slowest->rank : NAN);
    list = put_list(root, "missing_ranks");
    for (int64_t rank = 0; rank < u->expected_ranks; rank++)
        if (!has_rank(u, rank))
            put_integer(list, NULL, rank);
}

void usage_json(const usage *u, const job *prices, const comparison *c, json_writer *json)
{
    const double *run = u->tally.run;
    figures total = total_figures(&u->tally, u->gpus);
    json_place root = json_begin(json, "trainfit-report");
    put_text(root, "region", u->name);
    put_bool(root, "complete", is_complete(u));
    put_count(root, "exit_code", exit_code_of(u));
    put_real(root, "duration_seconds", run[RUN_SECONDS]);
    put_count(root, "samples", run[RUN_SAMPLES]);
    put_figures(root, &total);
    put_real(root, "cost", measured_kwh(u) * prices->energy_price);
    put_real(root, "co2_grams", measured_kwh(u) * prices->carbon_intensity);

    json_place list = put_list(root, "devices");
    for (int32_t i = 0; i < u->tally.count; i++)
        put_gpu(put_object(list, NULL), &u->gpus[i], &u->tally.gpus[i]);
    json_place host = put_object(root, "host");
    put_real(host, "cpu_seconds", run[RUN_CPU_SECONDS]);
    put_count(host, "peak_memory_bytes", run[RUN_HOST_BYTES]);
    put_real(host, "energy_joules", run[RUN_HOST_JOULES]);

    list = put_list(root, "regions");
    for (const region_summary *r = u->regions; r < u->regions + u->region_count; r++) {
        json_place in = put_object(list, NULL);
        put_string(in, "name", r->name);
        put_count(in, "count", r->count);
        put_real(in, "duration_seconds", r->seconds);
        put_real(in, "energy_joules", r->joules);
    }
    put_ranks(root, u);
    if (c)
        put_comparison(put_object(root, "comparison"), c);
    else
        put_null(root, "comparison");
    put_string(root, "record", u->record);
    put_all_notes(root, &u->notes);
}
