#include "job/import/trainer.h"

static void read_launchers_deepspeed(reader *r)
{
    if (*r->job->deepspeed)
        return; /* which is read afterwards */
    if (is_set(r, "deepspeed_config.deepspeed_config_file")) {
        read_deepspeed(r, true);
        return;
    }
    if (document_value(r->doc, "deepspeed_config.zero_stage"))
        read_zero_stage(r, "deepspeed_config.zero_stage");
    else
        set_option(r, "sharding", "zero2");
    read_offload_devices(r, "deepspeed_config.offload_optimizer_device",
                         "deepspeed_config.offload_param_device");
    if (job_origin(r->job, "grad-accum") < FROM_FILE)
        take_key(r, "grad-accum", "deepspeed_config.gradient_accumulation_steps");
}

static void read_launch(reader *r)
{
    static const unmodelled_key unmodelled[] = {
        {"dynamo_config.dynamo_backend", COMPILED, MINOR},
        {"fp8_config", "the plan computes in 16 bits", MINOR},
        {"parallelism_config", "the plan does not divide the work among GPUs this way", MAJOR},
    };
    note_unmodelled(r, unmodelled, COUNT(unmodelled));
    take_key(r, "gpus", "num_processes");
    int64_t machines = (int64_t)number_of(r, "num_machines", 1);
    if (machines > 1 && job_origin(r->job, "gpus") == FROM_FILE)
        set_count(r, "gpus-per-node", ceil_div(r->job->gpus, machines), "num_machines");

    /* The trainer's own bf16 or fp16 beats the launcher's. */
    bool open = r->habits->precision_from != FROM_FILE || r->habits->compute == PRECISION_AUTO;
    if (open && text_is(r, "mixed_precision", "bf16|fp16")) {
        r->habits->compute =
            text_is(r, "mixed_precision", "bf16") ? PRECISION_BF16 : PRECISION_FP16;
        r->habits->precision_from = FROM_FILE;
    }

    r->habits->launcher_shards = text_is(r, "distributed_type", "fsdp|deepspeed");
    if (text_is(r, "distributed_type", "fsdp")) {
        set_option(r, "sharding", "fsdp1");
        read_fsdp(r, 1);
    } else if (text_is(r, "distributed_type", "deepspeed")) {
        read_launchers_deepspeed(r);
    } else if (!text_is(r, "distributed_type", "no|multi_gpu|multi_xpu|multi_cpu")) {
        not_modelled(r, "distributed_type", "the plan is for DDP", MAJOR);
    }
}

void read_accelerate(reader *r)
{
    if (r->status != TRAINFIT_OK || !*r->job->accelerate)
        return;
    const document *own = r->doc;
    document d = {0};
    r->status = document_read(&d, r->job->accelerate, r->said, r->err);
    if (r->status == TRAINFIT_OK && !document_has(&d, "distributed_type"))
        r->status = refuse(r->err,
                           "%s: not an accelerate config, as it has no distributed_type; is "
                           "this the right file?",
                           d.path);
    r->doc = &d;
    if (r->status == TRAINFIT_OK)
        read_launch(r);
    r->doc = own;
    document_free(&d);
}
