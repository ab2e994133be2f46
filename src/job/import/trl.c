/* TRL's scripts, and the alignment handbook's, which are built on them. */
#include "job/import/trainer.h"

static const unmodelled_key unmodelled[] = {
    {"num_generations|use_vllm|reward_funcs|reward_model_name_or_path|teacher_model_name_or_path",
     OTHER_TASK, MAJOR},
    {"precompute_ref_log_probs", "the plan runs the reference in every step", MINOR},
    {"lora_target_parameters", "the plan gives fused experts no adapters", MAJOR},
    {"model_init_kwargs", "the plan loads the model without them", MINOR},
};

static bool has_any(const document *d, const char *keys)
{
    key_name key;
    while (next_item(&keys, '|', key.text, sizeof key.text))
        if (document_has(d, key.text))
            return true;
    return false;
}

/* The loss without Liger. Names that TRL has dropped mark a file for a release that built all the
 * logits. */
static int own_loss(const document *d)
{
    char type[VALUE_TEXT];
    document_text(d, "loss_type", type);
    if (position_in("chunked_nll", type) == 0)
        return LOSS_CHUNKED;
    bool old = has_any(d, "torch_dtype|max_seq_length|max_prompt_length|dataset_mixer");
    return old || position_in("nll|dft", type) >= 0 ? LOSS_STANDARD : LOSS_CHUNKED;
}

static void read_task(reader *r)
{
    key_name sign = first_key(r, "beta|max_prompt_length|precompute_ref_log_probs");
    if (document_value(r->doc, "center_rewards_coefficient"))
        set_option(r, "task", "reward");
    else if (document_value(r->doc, sign.text) && !is_set(r, "num_generations"))
        set_option(r, "task", "dpo");
    if (job_origin(r->job, "task") != FROM_FLAG)
        add_note(r->said, NOTE_ASSUMPTION,
                 "TRL's command chooses the task. From the file's keys it is taken to be %s; "
                 "--task says otherwise.",
                 job_choice(r->job, "task").text);
}

static void read_loss(reader *r)
{
    if (own_loss(r->doc) == LOSS_STANDARD) {
        set_option(r, "loss", "standard");
        if (job_origin(r->job, "loss") != FROM_FLAG && !is_set(r, "use_liger_kernel"))
            add_note(r->said, NOTE_ASSUMPTION,
                     "The file's keys are those of an older TRL, which builds all the logits; "
                     "--loss chunked plans for the current one.");
    }
    if (is_on(r, first_key(r, "use_liger_kernel|use_liger").text, false))
        use_liger(r, is_on(r, "liger_kernel_config.fused_linear_cross_entropy", true),
                  is_on(r, "liger_kernel_config.rms_norm", true),
                  is_on(r, "liger_kernel_config.rope", true),
                  is_on(r, "liger_kernel_config.swiglu", true));
}

static const char *length_key(const document *d)
{
    return document_has(d, "max_seq_length") && !document_has(d, "max_length") ? "max_seq_length"
                                                                               : "max_length";
}

static void read_file(reader *r)
{
    note_unmodelled(r, unmodelled, COUNT(unmodelled));
    read_task(r);
    read_loss(r);
    read_trainer_arguments(r);
    read_attention(r, "attn_implementation");
    const char *length = length_key(r->doc);
    take_key(r, "seq", length);
    r->habits->uncapped = document_has(r->doc, length) && !document_value(r->doc, length);

    int bits = read_load_bits(r);
    if (is_on(r, "use_peft", false))
        use_adapters(r, bits);
    else if (bits && job_origin(r->job, "method") != FROM_FLAG)
        key_fault(r, bits == 4 ? "load_in_4bit" : "load_in_8bit",
                  " freezes the weights, and there is no adapter; add use_peft: true");
    read_targets(r, "lora_target_modules");
    take_each(r, "lora-alpha=lora_alpha|lora-dropout=lora_dropout|dora=use_dora|"
                 "train-modules=lora_modules_to_save|double-quant=use_bnb_nested_quant|"
                 "reentrant=gradient_checkpointing_kwargs.use_reentrant");

    read_compute(r, PRECISION_BF16);
    read_weights(r, first_key(r, "dtype|torch_dtype").text, PRECISION_FP32);
    r->habits->packed = is_on(r, "packing", false);
    if (is_on(r, "padding_free", false))
        set_switch(r, "padded", false);
}

static void settle(const habits *h, job *j)
{
    (void)h;
    bool narrow = j->quant != QUANT_NONE || j->sharding == SHARDING_ZERO3;
    preset(j, narrow ? "adapter-precision=bf16" : "adapter-precision=fp32");
    if (j->tensor_parallel > 1)
        preset(j, "loss=standard");
}

static bool change_kernels(const change *c)
{
    const job *j = c->wanted;
    bool fused = j->loss == LOSS_FUSED;
    bool liger = fused || j->fused_kernels;
    if (!fused && j->loss != own_loss(&c->file->doc))
        return false;
    say_line(c, "use_liger_kernel: %s", truth(liger));
    if (liger && (!fused || j->fused_kernels != (FUSE_NORM | FUSE_ROPE | FUSE_MLP) ||
                  document_value(&c->file->doc, "liger_kernel_config")))
        say_line(
            c,
            "liger_kernel_config: {fused_linear_cross_entropy: %s, rms_norm: %s, rope: %s, swiglu: "
            "%s}",
            truth(fused), truth(j->fused_kernels & FUSE_NORM), truth(j->fused_kernels & FUSE_ROPE),
            truth(j->fused_kernels & FUSE_MLP));
    return true;
}

static bool change_file(const change *c)
{
    const job *j = c->wanted;
    if (asks(c, "loss|fused-kernels"))
        return change_kernels(c);
    if (asks(c, "optimizer"))
        return change_optimizer(c, "optim");
    if (asks(c, "sharding|offload"))
        return change_sharding(c);
    if (asks(c, "seq")) {
        say_line(c, "%s: %lld", length_key(&c->file->doc), (long long)j->seq);
        return true;
    }
    if (!asks(c, "method|quant"))
        return false;
    say_line(c, "use_peft: %s", truth(job_has_adapters(j)));
    if (job_has_adapters(j) && !document_value(&c->file->doc, "lora_target_modules"))
        say_targets(c, "lora_target_modules", "lora_target_modules: all-linear");
    return change_load_bits(c);
}

const tool trl = {
    .name = "TRL",
    .release = "1.20",
    .model_key = "model_name_or_path",
    .revision_key = "model_revision",
    .defaults = "method=full|batch=8|grad-accum=1|seq=1024|epochs=3|checkpointing=true|"
                "optimizer=adamw|loss=chunked|lora-rank=16|lora-alpha=32|lora-dropout=0.05|"
                "double-quant=false|kbit-upcast=false",
    .keys = "batch=per_device_train_batch_size|grad-accum=gradient_accumulation_steps|"
            "lora-rank=lora_r|checkpointing=gradient_checkpointing|"
            "activation-offload=activation_offloading",
    .uses_trainer = true,
    .read = read_file,
    .settle = settle,
    .change = change_file,
};
