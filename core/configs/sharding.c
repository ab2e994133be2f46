/* FSDP as the Trainer, Axolotl and accelerate spell it, and the lines that change any sharding. */
#include <string.h>

#include "configs/trainer.h"

/* Each may be written with "fsdp_" before it. */
static key_name fsdp_key(const reader *r, const char *name)
{
    char both[2 * sizeof(key_name)];
    snprintf(both, sizeof both, "fsdp_config.%s|fsdp_config.fsdp_%s", name, name);
    return first_key(r, both);
}

static void read_strategy(reader *r, const char *strategy_key)
{
    static const char keeps_layers[] =
        "false|shard_grad_op|hybrid_shard_zero2|_hybrid_shard_zero2|2|5";
    static const char replicates[] = "hybrid_shard|hybrid_shard_zero2|_hybrid_shard_zero2|4|5";
    value words = text_of(r, "fsdp");
    key_name strategy = fsdp_key(r, strategy_key);
    key_name reshard = fsdp_key(r, "reshard_after_forward");
    if (strstr(words.text, "no_shard") || text_is(r, strategy.text, "no_shard|3") ||
        text_is(r, reshard.text, "no_shard"))
        set_option(r, "sharding", "ddp");
    if (strstr(words.text, "shard_grad_op") || strstr(words.text, "zero2") ||
        text_is(r, strategy.text, keeps_layers) || text_is(r, reshard.text, keeps_layers))
        set_switch(r, "reshard", false);
    r->habits->hybrid = strstr(words.text, "hybrid") || text_is(r, strategy.text, replicates) ||
                        text_is(r, reshard.text, replicates);
}

void note_one_fsdp_unit(reader *r, const char *key)
{
    /* For adapters under FSDP 1, the Trainer puts in PEFT's policy. */
    if (is_fsdp(r->job->sharding) &&
        !(r->job->sharding == SHARDING_FSDP1 && job_has_adapters(r->job)))
        not_modelled(r, key, "with no wrap policy FSDP gathers the whole model, not one layer",
                     (gap_bounds){.adds = {[UNIT_WEIGHTS] = 2, [UNIT_TRAINED] = 1}});
}

void read_fsdp(reader *r, fsdp_dialect d)
{
    if (is_set(r, "fsdp_config") && !json_is(document_value(r->doc, "fsdp_config"), JSON_OBJECT))
        not_modelled(r, "fsdp_config", "its file is not read; write its keys here", ANOTHER_JOB);
    double given =
        number_of(r, fsdp_key(r, "version").text, number_of(r, "fsdp_version", d.version));
    set_option(r, "sharding", given == 1 ? "fsdp1" : "fsdp2");
    read_strategy(r, d.strategy);
    if (is_fsdp(r->job->sharding) && (strstr(text_of(r, "fsdp").text, "offload") ||
                                      is_on(r, fsdp_key(r, d.offload).text, false)))
        set_option(r, "offload", "all");
    if (is_on(r, fsdp_key(r, d.checkpointing).text, false))
        set_switch(r, "checkpointing", true);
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

/* The line replaces the whole block, so it repeats what else the plan rests on. */
static void say_fsdp(const change *c)
{
    int version = c->wanted->sharding == SHARDING_FSDP1 ? 1 : 2;
    const char *offload = truth(c->wanted->offload == OFFLOAD_ALL);
    reader r = reader_of(c->file, NULL, NULL);
    char kept[96] = "";
    if (is_on(&r, fsdp_key(&r, "activation_checkpointing").text, false))
        append_item(kept, sizeof kept, "", ", activation_checkpointing: true");
    if (!c->wanted->reshard)
        append_item(kept, sizeof kept, "",
                    version == 1 ? ", reshard_after_forward: shard_grad_op"
                                 : ", reshard_after_forward: false");
    if (c->file->tool == &axolotl) {
        say_line(c, "fsdp_version: %d", version);
        say_line(c, "fsdp_config: {offload_params: %s, auto_wrap_policy: TRANSFORMER_BASED_WRAP%s}",
                 offload, kept);
    } else if (c->file->tool == &llama_factory) { /* whose transformers reads only the words */
        say_line(c, "fsdp: %s auto_wrap%s", c->wanted->reshard ? "full_shard" : "shard_grad_op",
                 c->wanted->offload == OFFLOAD_ALL ? " offload" : "");
        say_line(c, "fsdp_config: {version: %d}", version);
    } else {
        say_line(c, "fsdp: true");
        say_line(c, "fsdp_config: {version: %d, cpu_offload: %s%s}", version, offload, kept);
    }
}

bool change_sharding(const change *c)
{
    const job *j = c->wanted;
    const document *d = &c->file->doc;
    bool zero = is_zero(j->sharding);
    bool fsdp = is_fsdp(j->sharding);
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
