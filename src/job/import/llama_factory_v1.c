/* LLaMA-Factory's second trainer, which has keys and defaults of its own. */
#include "job/import/trainer.h"

static void read_file(reader *r)
{
    static const unmodelled_key unmodelled[] = {
        {"kernel_config", "the plan is for PyTorch's own kernels", MINOR},
        {"optim_config", "the plan is for AdamW", MINOR},
        {"quant_config", "the plan is for whole weights; --quant says otherwise", MAJOR},
    };
    note_unmodelled(r, unmodelled, COUNT(unmodelled));
    note_if_split(r, "dist_config.cp_size");
    if (text_is(r, "peft_config.name", "lora"))
        use_adapters(r, 0);
    else if (is_set(r, "peft_config"))
        not_modelled(r, "peft_config", "the plan trains every weight", MAJOR);
    if (is_set(r, "peft_config.target_modules"))
        read_targets(r, "peft_config.target_modules");
    if (text_is(r, "dist_config.name", "fsdp2"))
        set_option(r, "sharding", "fsdp2");
    else if (is_set(r, "dist_config") && !*r->job->deepspeed)
        key_fault(r, "dist_config.name", ": only fsdp2 is read from here; give --deepspeed FILE");
    take_each(r, "lora-alpha=peft_config.lora_alpha|lora-dropout=peft_config.lora_dropout|"
                 "dora=peft_config.use_dora|train-modules=peft_config.modules_to_save|"
                 "epochs=num_train_epochs");
    read_steps(r, "max_steps");
    read_compute(r, PRECISION_BF16);
    r->habits->weights = r->habits->compute;
    r->habits->global_batch = (int64_t)number_of(r, "global_batch_size", 0);
}

static bool change_file(const change *c)
{
    const job *j = c->wanted;
    if (asks(c, "grad-accum|gpus")) {
        say_line(c, "global_batch_size: %lld",
                 (long long)size_mul(size_mul(j->batch, j->grad_accum), job_data_ranks(j)));
    } else if (asks(c, "sharding") && j->sharding <= SHARDING_FSDP2 && !*j->deepspeed) {
        say_line(c, "dist_config: %s", j->sharding == SHARDING_FSDP2 ? "{name: fsdp2}" : "null");
    } else if (asks(c, "method") && j->method != METHOD_QLORA) {
        say_line(c, "%s", job_has_adapters(j) ? "peft_config.name: lora" : "peft_config: null");
    } else {
        return false;
    }
    return true;
}

const tool llama_factory_v1 = {
    .name = "LLaMA-Factory v1",
    .release = "in 0.9.5",
    .model_key = "model",
    .defaults = "method=full|batch=1|grad-accum=1|seq=2048|epochs=3|checkpointing=true|"
                "optimizer=adamw-foreach|lora-rank=8|lora-alpha=16|lora-dropout=0.05|"
                "lora-targets=all-linear",
    .keys = "batch=micro_batch_size|seq=cutoff_len|lora-rank=peft_config.r|"
            "checkpointing=enable_activation_checkpointing",
    .read = read_file,
    .change = change_file,
};
