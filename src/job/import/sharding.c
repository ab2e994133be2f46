/* FSDP as the Trainer, Axolotl and accelerate spell it, and the lines that change any sharding. */
#include <string.h>

#include "job/import/trainer.h"

/* Each may be written with "fsdp_" before it. */
static key_name fsdp_key(const reader *r, const char *name)
{
    char both[2 * sizeof(key_name)];
    snprintf(both, sizeof both, "fsdp_config.%s|fsdp_config.fsdp_%s", name, name);
    return first_key(r, both);
}

void read_fsdp(reader *r, int version)
{
    static const char strategies[] = "shard_grad_op|hybrid_shard|hybrid_shard_zero2|2|4|5|false";
    bool configured = is_set(r, "fsdp_config");
    if (!is_set(r, "fsdp") && !configured)
        return;
    if (configured && !json_object_is_type(document_value(r->doc, "fsdp_config"), json_type_object))
        not_modelled(r, "fsdp_config",
                     "its file is not read; --sharding and --offload say the same", MAJOR);
    value words = text_of(r, "fsdp");
    key_name strategy = fsdp_key(r, "sharding_strategy");
    key_name reshard = fsdp_key(r, "reshard_after_forward");
    if (strstr(words.text, "no_shard") || text_is(r, strategy.text, "no_shard|3") ||
        text_is(r, reshard.text, "no_shard")) {
        set_option(r, "sharding", "ddp");
        return;
    }
    double given = number_of(r, fsdp_key(r, "version").text, number_of(r, "fsdp_version", version));
    set_option(r, "sharding", given == 1 ? "fsdp1" : "fsdp2");
    if (strstr(words.text, "offload") || is_on(r, fsdp_key(r, "offload_params").text, false) ||
        is_on(r, fsdp_key(r, "cpu_offload").text, false))
        set_option(r, "offload", "all");
    if (is_on(r, fsdp_key(r, "activation_checkpointing").text, false))
        set_switch(r, "checkpointing", true);
    if (strstr(words.text, "shard_grad_op") || strstr(words.text, "hybrid") ||
        text_is(r, strategy.text, strategies) || text_is(r, reshard.text, strategies))
        not_modelled(r, "FSDP's sharding strategy",
                     "the plan shards fully, and this one keeps more weights on each GPU", MAJOR);
}

static void say_zero(const change *c)
{
    const job *j = c->wanted;
    int stage = j->sharding - SHARDING_ZERO1 + 1;
    const char *optimizer = j->offload == OFFLOAD_NONE ? "none" : "cpu";
    const char *weights = j->offload == OFFLOAD_ALL ? "cpu" : "none";
    if (*j->deepspeed)
        say_line(
            c,
            "# in %s, under zero_optimization: \"stage\": %d, \"offload_optimizer\": {\"device\": "
            "\"%s\"}, \"offload_param\": {\"device\": \"%s\"}",
            j->deepspeed, stage, optimizer, weights);
    else
        say_line(
            c,
            "deepspeed: {zero_optimization: {stage: %d, reduce_bucket_size: %lld, "
            "offload_optimizer: {device: %s}, offload_param: {device: %s}}, bf16: {enabled: auto}, "
            "fp16: {enabled: auto}, train_micro_batch_size_per_gpu: auto, "
            "gradient_accumulation_steps: auto, gradient_clipping: auto}",
            stage, (long long)j->zero_bucket, optimizer, weights);
}

static void say_fsdp(const change *c)
{
    int version = c->wanted->sharding == SHARDING_FSDP1 ? 1 : 2;
    const char *offload = truth(c->wanted->offload == OFFLOAD_ALL);
    if (c->file->tool == &axolotl) {
        say_line(c, "fsdp_version: %d", version);
        say_line(c, "fsdp_config: {offload_params: %s, auto_wrap_policy: TRANSFORMER_BASED_WRAP}",
                 offload);
    } else {
        say_line(c, "fsdp: true");
        say_line(c, "fsdp_config: {version: %d, cpu_offload: %s}", version, offload);
    }
}

bool change_sharding(const change *c)
{
    const job *j = c->wanted;
    const document *d = &c->file->doc;
    bool zero = job_uses_zero(j);
    bool fsdp = job_uses_fsdp(j);
    if (c->file->habits.launcher_shards || (*j->deepspeed && !zero) ||
        (!zero && j->offload == OFFLOAD_OPTIMIZER) || (!zero && !fsdp && j->offload))
        return false;
    if (!zero && document_value(d, "deepspeed"))
        say_line(c, "deepspeed: null");
    if ((!fsdp || c->file->tool == &axolotl) && document_value(d, "fsdp"))
        say_line(c, "fsdp: null");
    if (!fsdp && document_value(d, "fsdp_config"))
        say_line(c, "fsdp_config: null");
    if (zero)
        say_zero(c);
    else if (fsdp)
        say_fsdp(c);
    return true;
}
