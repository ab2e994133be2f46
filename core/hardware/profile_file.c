/* A profile as JSON. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/strings.h"
#include "formats/json_reader.h"
#include "formats/keys.h"
#include "hardware/profile.h"

void profile_json(const profile *p, json_writer *out)
{
    json_place root = json_begin(out, PROFILE_FORMAT);
    put_string(root, "device", p->device);
    put_text(root, "name", p->name);
    put_text(root, "gpu", p->gpu);
    put_string(root, "architecture", architectures[p->architecture].name);
    put_integer_if(root, "memory_bytes", p->memory_bytes, p->memory_bytes);
    put_bool(root, "bf16", p->has_bf16);
    put_text(root, "library", p->library);
    put_count(root, "threads", p->threads);
    put_real(root, "peak_power_watts", p->power_watts);
    put_real(root, "launch_seconds", p->launch_seconds);
    put_real(root, "round_trip_seconds", p->round_trip_seconds);
    put_count(root, "fresh_bytes_per_second",
              p->fresh_bytes_per_second > 0 ? p->fresh_bytes_per_second : NAN);

    json_place list = put_list(root, "bandwidth");
    for (const stream_rate *r = p->streams; r < p->streams + p->stream_count; r++) {
        json_place in = put_object(list, NULL);
        put_integer(in, "bytes", r->bytes);
        put_count(in, "bytes_per_second", r->bytes_per_second);
    }
    list = put_list(root, "matmul");
    for (const matmul_rate *r = p->matmuls; r < p->matmuls + p->matmul_count; r++) {
        json_place in = put_object(list, NULL);
        put_string(in, "dtype", r->type);
        put_integer(in, "m", r->m);
        put_integer(in, "n", r->n);
        put_integer(in, "k", r->k);
        put_count(in, "flops_per_second", r->flops_per_second);
    }
    put_all_notes(root, &p->notes);
}

static void read_matmuls(key_reader *root, profile *p)
{
    size_t count = list_key(root, "matmul", 1, MOST_MATMULS);
    for (size_t i = 0; i < count && root->status == TRAINFIT_OK; i++) {
        key_reader r = item_reader(root, "matmul", i);
        matmul_rate *rate = &p->matmuls[p->matmul_count++];
        require_keys(&r, "dtype|m|n|k");
        text_key(&r, "dtype", rate->type, sizeof rate->type);
        rate->m = whole_key(&r, "m", 1, 1);
        rate->n = whole_key(&r, "n", 1, 1);
        rate->k = whole_key(&r, "k", 1, 1);
        rate->flops_per_second = positive_key(&r, "flops_per_second");
        root->status = r.status;
    }
}

static void read_streams(key_reader *root, profile *p)
{
    size_t count = list_key(root, "bandwidth", 1, MOST_STREAMS);
    for (size_t i = 0; i < count && root->status == TRAINFIT_OK; i++) {
        key_reader r = item_reader(root, "bandwidth", i);
        stream_rate *rate = &p->streams[p->stream_count++];
        rate->bytes = size_key(&r, "bytes", 0);
        rate->bytes_per_second = positive_key(&r, "bytes_per_second");
        if (rate->bytes <= (i ? rate[-1].bytes : 0))
            bad_key(&r, "bytes", "larger than in the entry before");
        root->status = r.status;
    }
}

static void read_correction(key_reader *root, step_correction *c)
{
    key_reader r = object_reader(root, "correction");
    c->factor = positive_key(&r, "factor");
    if (c->factor > MOST_CORRECTION || c->factor < 1.0 / MOST_CORRECTION)
        bad_key(&r, "factor", "from 0.001 to 1000");
    text_key(&r, "job", c->job, sizeof c->job);
    root->status = r.status;
}

static trainfit_status read_tree(key_reader *r, profile *p)
{
    check_format(r, PROFILE_FORMAT, "a profile; 'trainfit calibrate' writes one");
    text_key(r, "gpu", p->gpu, sizeof p->gpu);
    if (key_value(r, "correction"))
        read_correction(r, &p->correction);
    if (p->correction.factor > 0 && !has_key(r, "matmul") && !has_key(r, "bandwidth")) {
        require_keys(r, "gpu");
        return r->status;
    }
    require_keys(r, "device|architecture");
    text_key(r, "device", p->device, sizeof p->device);
    text_key(r, "name", p->name, sizeof p->name);
    text_key(r, "library", p->library, sizeof p->library);
    p->architecture = architecture_named(string_key(r, "architecture", ""));
    if (p->architecture == ARCHITECTURES)
        bad_key(r, "architecture", "one that this version knows, such as \"hopper\" or \"cpu\"");
    p->memory_bytes = size_key(r, "memory_bytes", 0);
    p->has_bf16 = flag_key(r, "bf16", false);
    p->threads = key_value(r, "threads") ? positive_key(r, "threads") : NAN;
    p->power_watts = key_value(r, "peak_power_watts") ? positive_key(r, "peak_power_watts") : NAN;
    p->launch_seconds = positive_key(r, "launch_seconds");
    p->round_trip_seconds = positive_key(r, "round_trip_seconds");
    if (key_value(r, "fresh_bytes_per_second"))
        p->fresh_bytes_per_second = positive_key(r, "fresh_bytes_per_second");
    read_streams(r, p);
    read_matmuls(r, p);
    notes_key(r, "warnings", NOTE_WARNING, &p->notes);
    return r->status;
}

trainfit_status profile_read(const host_services *h, const char *path, profile *out,
                             trainfit_error *err)
{
    out->matmuls = calloc(MOST_MATMULS, sizeof *out->matmuls);
    if (!out->matmuls)
        return out_of_memory(err);
    json_tree tree = {0};
    char *text = NULL;
    TRY(h->read_file(path, CONFIG_LIMIT_MIB, &text, err));
    trainfit_status status = parse_own_json(path, text, &tree, err);
    if (status == TRAINFIT_OK)
        status = read_tree(&(key_reader){.object = tree.root, .source = path, .err = err}, out);
    free(text);
    json_free(&tree);
    return status;
}
