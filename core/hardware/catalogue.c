#include "hardware/catalogue.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/strings.h"
#include "formats/table.h"

static int64_t whole_or_zero(const table *row, const char *column)
{
    double value = table_number(row, column);
    return isnan(value) ? 0 : (int64_t)value;
}

static gpu read_row(const table *row)
{
    int64_t reported_mib = whole_or_zero(row, "reported_mib");
    gpu g = {
        .architecture = architecture_named(table_cell(row, "architecture")),
        .nominal_gb = whole_or_zero(row, "nominal_gb"),
        .reserve_bytes = whole_or_zero(row, "reserve_mib") * MIB,
        .multiprocessors = whole_or_zero(row, "multiprocessors"),
        .memory_reported = reported_mib > 0,
        .unified = strcmp(table_cell(row, "unified"), "yes") == 0,
        .has_bf16 = strcmp(table_cell(row, "bf16"), "yes") == 0,
        .recalled = strcmp(table_cell(row, "checked"), "seen") != 0,
        .fp32_flops = round(table_number(row, "fp32_tflops") * 1e12),
        .half_flops = round(table_number(row, "half_tflops") * 1e12),
        .bandwidth = round(table_number(row, "bandwidth_gb_s") * 1e9),
        .interconnect = table_number(row, "interconnect_gb_s") * 1e9,
        .tdp_watts = table_number(row, "tdp_w"),
    };
    g.memory_bytes = reported_mib ? reported_mib * MIB : g.nominal_gb * GIB;
    copy_string(g.id, sizeof g.id, table_cell(row, "id"));
    copy_string(g.vendor, sizeof g.vendor, table_cell(row, "vendor"));
    copy_string(g.short_forms, sizeof g.short_forms, table_cell(row, "short"));
    copy_string(g.pci_ids, sizeof g.pci_ids, table_cell(row, "pci"));
    copy_string(g.names, sizeof g.names, table_cell(row, "names"));
    return g;
}

trainfit_status catalogue_load(catalogue *c, trainfit_error *err)
{
    *c = (catalogue){0};
    table row;
    table_open(&row, data_gpus);
    while (table_next(&row)) {
        if (c->count == c->capacity) {
            gpu *grown = grow_array(c->gpus, &c->capacity, sizeof *grown);
            if (!grown)
                return out_of_memory(err);
            c->gpus = grown;
        }
        gpu g = read_row(&row);
        if (g.architecture == ARCHITECTURES)
            return refuse(err, "data/gpus.csv: %s has an unknown architecture", g.id);
        c->gpus[c->count++] = g;
    }
    return TRAINFIT_OK;
}

int64_t reserve_bytes_on(const gpu *g, architecture_id generation)
{
    return g && g->reserve_bytes ? g->reserve_bytes : architectures[generation].reserve_bytes;
}

/* Most of a context is set aside for each thread that the chip can hold at once. An empty one takes
 * 128 MiB on 36 of Blackwell's multiprocessors and 550 MiB on 188, with 1,536 threads on each. */
int64_t context_bytes_on(const gpu *g, architecture_id generation)
{
    const int64_t bytes_per_thread = (550 - 128) * MIB / ((int64_t)(188 - 36) * 1536);
    const architecture *a = &architectures[generation];
    int64_t more = g && g->multiprocessors ? g->multiprocessors - a->multiprocessors : 0;
    return a->context_bytes + more * a->resident_threads * bytes_per_thread;
}

bool is_desktop_card(const gpu *g)
{
    return strstr(g->names, " RTX");
}

void catalogue_free(catalogue *c)
{
    free(c->gpus);
    *c = (catalogue){0};
}
