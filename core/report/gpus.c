#include <math.h>

#include "base/strings.h"
#include "base/units.h"
#include "report/report.h"
#include "spec/option_table.h"

static void put_gpu(json_place in, const gpu *g)
{
    hardware h = hardware_of(g, 0);
    put_string(in, "id", g->id);
    put_string(in, "vendor", g->vendor);
    json_place names = put_list(in, "names");
    char name[sizeof g->names];
    for (const char *list = g->names; next_item(&list, '|', name, sizeof name);)
        put_string(names, NULL, name);
    put_integer_if(in, "memory_bytes", h.bounded, h.total_bytes);
    put_integer_if(in, "usable_bytes", h.bounded, h.usable_bytes);
    put_bool(in, "unified_memory", g->unified);
    put_bool(in, "bf16", g->has_bf16);
    put_real(in, "tflops", g->half_flops / 1e12);
    put_real(in, "fp32_tflops", g->fp32_flops / 1e12);
    put_count(in, "bandwidth_bytes_per_second", g->bandwidth);
    put_count(in, "tdp_watts", g->tdp_watts);
}

static label or_dash(bool known, label value)
{
    return known ? value : (label){"-"};
}

static label rounded(double value)
{
    return isnan(value) ? (label){"-"} : grouped_label(value);
}

static void write_gpu(text_writer *w, const gpu *g)
{
    hardware h = hardware_of(g, 0);
    char remarks[64] = "";
    if (!g->has_bf16)
        append_item(remarks, sizeof remarks, ", ", "no bf16");
    if (g->unified)
        append_item(remarks, sizeof remarks, ", ", "unified");
    write_text(w, "%-21s%7s%8s%8s%7s%7s%s%s\n", g->id,
               or_dash(h.bounded, gib_label(h.total_bytes)).text,
               or_dash(h.bounded, gib_label(h.usable_bytes)).text,
               rounded(g->half_flops / 1e12).text, rounded(g->bandwidth / 1e9).text,
               rounded(g->tdp_watts).text, *remarks ? "  " : "", remarks);
}

void report_gpus(const catalogue *c, const gpu *only, const notes *said, json_writer *json,
                 text_writer *text)
{
    json_place root = json_begin(json, "trainfit-gpus");
    json_place list = put_list(root, "gpus");
    write_text(text, BOLD "%-21s%7s%8s%8s%7s%7s" PLAIN "\n", "id", "GiB", "usable", "TFLOPS",
               "GB/s", "watts");
    for (const gpu *g = c->gpus; g < c->gpus + c->count; g++) {
        if (!only || g == only) {
            put_gpu(put_object(list, NULL), g);
            write_gpu(text, g);
        }
    }
    put_notes(root, "assumptions", said, NOTE_ASSUMPTION);
    for (int32_t i = 0; i < said->count; i++)
        write_wrapped(text, 0, "%s", said->items[i].sentence);
}

void report_hardware(const hardware *h, const job *j, json_writer *json, text_writer *text)
{
    list_item kernels = item_at(KERNEL_CLASS_NAMES, kernel_class_of(h));
    json_place root = json_begin(json, "trainfit-hardware");
    put_text(root, "gpu", h->name);
    put_string(root, "architecture", architecture_of(h)->name);
    put_string(root, "kernels", kernels.text);
    const gpu *g = h->gpu;
    int capability = compute_capability(h->architecture);
    put_string(root, "driver_name", g && *g->names ? item_at(g->names, 0).text : h->name);
    put_integer_if(root, "compute_capability", capability, capability);
    put_integer(root, "multiprocessors",
                g && g->multiprocessors ? g->multiprocessors : architecture_of(h)->multiprocessors);
    put_integer_if(root, "total_bytes", h->bounded, h->usable_bytes + context_bytes(h));
    put_integer_if(root, "usable_bytes", h->bounded, h->usable_bytes);
    put_integer(root, "gpus", j->gpus);
    put_string(root, "precision", job_choice(j, precision).text);
    put_bool(root, "autocast", j->autocast);
    put_string(root, "optimizer", job_choice(j, optimizer).text);
    write_wrapped(text, 0, "%s%s%s, with %s kernels", h->name, *h->name ? ": " : "",
                  architecture_of(h)->name, kernels.text);
}
