#include <string.h>

#include "job/import/trainer.h"

static const char liger_plugin[] = "axolotl.integrations.liger.LigerPlugin";

static const unmodelled_key unmodelled[] = {
    {"torch_compile", COMPILED, MINOR},
    {"use_scattermoe|use_sonicmoe|use_kernels|fused_attn_kernel|liger_layer_norm|"
     "liger_rms_norm_gated|liger_cross_entropy|flash_attn_fuse_mlp|unsloth_lora_mlp|"
     "unsloth_lora_qkv|unsloth_lora_o",
     "these kernels take less memory and time than the plan's", MINOR},
    {"unfrozen_parameters", "the plan freezes nothing more; --frozen-layers comes closest", MINOR},
    {"peft_layers_to_transform", "the plan has adapters in every layer", MINOR},
    {"model_config|overrides_of_model_config", "the plan is for the model's own config", MINOR},
    {"auto_find_batch_size", "the plan is for the first batch that is tried", MINOR},
    {"precompute_ref_log_probs", "the plan runs the reference in every step", MINOR},
    {"tiled_mlp|layer_offloading|lisa_n_layers|spectrum_top_fraction",
     "this takes less memory than the plan", MAJOR},
    {"fp8|qat|gptq|peft_layer_replication|process_reward_model|kd_trainer",
     "the plan is for the same run without it", MAJOR},
};

static void read_adapter(reader *r)
{
    int bits = read_load_bits(r);
    if (!is_set(r, "adapter")) {
        if (bits && job_origin(r->job, "method") != FROM_FLAG)
            key_fault(r, bits == 4 ? "load_in_4bit" : "load_in_8bit",
                      " freezes the weights, and there is no adapter; add adapter: %s",
                      bits == 4 ? "qlora" : "lora");
        return;
    }
    if (!text_is(r, "adapter", "lora|qlora"))
        not_modelled(r, "adapter", "the plan is for LoRA", MAJOR);
    if (text_is(r, "adapter", "qlora") && bits != 4 && !is_set(r, "gptq"))
        key_fault(r, "adapter", ": qlora needs 4-bit weights; add load_in_4bit: true");
    if (!job_given(r->job, "lora-rank") && !is_set(r, "lora_model_dir"))
        key_fault(r, "adapter", " needs a rank; add lora_r, or give --lora-rank");
    else if (!job_given(r->job, "lora-rank"))
        not_modelled(r, "lora_model_dir", "its rank is not read; give --lora-rank", MINOR);
    use_adapters(r, bits);
}

static void read_lora(reader *r)
{
    if (is_on(r, "lora_target_linear", false))
        set_option(r, "lora-targets", "all-linear");
    else
        read_targets(r, "lora_target_modules");
    take_each(r, "lora-alpha=lora_alpha|lora-dropout=lora_dropout|dora=peft_use_dora|"
                 "train-modules=lora_modules_to_save|"
                 "double-quant=bnb_config_kwargs.bnb_4bit_use_double_quant");
    if (is_on(r, "model_quantization_config_kwargs.dequantize", false) && !r->job->quant)
        set_option(r, "quant", "none");
    bool quantized_experts = is_on(r, "quantize_moe_experts", false);
    if (quantized_experts) {
        set_option(r, "experts", "linear");
        not_modelled(r, "quantize_moe_experts",
                     "the plan quantizes experts as linear layers of their own, which are slower",
                     MINOR);
    }
    if (is_set(r, "lora_target_parameters"))
        not_modelled(r, "lora_target_parameters",
                     "experts get adapters only as linear layers that the targets name",
                     quantized_experts ? MINOR : MAJOR);

    key_name kernel = first_key(r, "lora_mlp_kernel|lora_qkv_kernel|lora_o_kernel");
    bool automatic = job_has_adapters(r->job) && !document_value(r->doc, kernel.text) &&
                     !is_set(r, "rl") && r->job->quant != QUANT_8BIT &&
                     !is_set(r, "trust_remote_code") && r->job->sharding != SHARDING_FSDP1;
    if (automatic || is_set(r, "lora_mlp_kernel") || is_set(r, "lora_qkv_kernel") ||
        is_set(r, "lora_o_kernel"))
        not_modelled(r, "lora_mlp_kernel, lora_qkv_kernel, lora_o_kernel",
                     "Axolotl's LoRA kernels, which are on unless turned off, take less memory and "
                     "time than the plan's",
                     MINOR);
}

static void read_kernels(reader *r)
{
    value plugins = text_of(r, "plugins");
    if (is_on(r, "flash_attention", false))
        use_flash(r, true);
    else if (is_on(r, "eager_attention", false))
        set_option(r, "attention", "eager");
    else if (is_on(r, "xformers_attention", false) || is_on(r, "flex_attention", false))
        set_option(r, "attention", "sdpa-efficient");
    read_attention(r, "attn_implementation");
    if (is_on(r, "gemma4_hybrid_attn_impl", false)) {
        set_option(r, "attention", "sdpa");
        not_modelled(r, "gemma4_hybrid_attn_impl", "the plan has SDPA in the sliding layers too",
                     MINOR);
    }
    if (is_on(r, "chunked_cross_entropy", false)) {
        not_modelled(r, "chunked_cross_entropy", "the plan has the loss's whole buffers", MINOR);
    }
    if (strstr(plugins.text, "LigerPlugin"))
        use_liger(r, is_on(r, "liger_fused_linear_cross_entropy", false),
                  is_on(r, "liger_rms_norm", false), is_on(r, "liger_rope", false),
                  is_on(r, first_key(r, "liger_glu_activation|liger_swiglu").text, false));
    if (strstr(plugins.text, "CutCrossEntropyPlugin") && is_on(r, "cut_cross_entropy", true))
        set_option(r, "loss", "fused");
}

static void read_task(reader *r)
{
    if (text_is(r, "rl", "dpo|ipo|orpo|simpo|kto"))
        set_option(r, "task", "dpo");
    else if (is_set(r, "rl"))
        not_modelled(r, "rl", OTHER_TASK, MAJOR);
    if (text_is(r, "rl", "orpo|simpo|kto"))
        not_modelled(r, "rl", "the plan is for DPO, with pairs and a reference", MINOR);
    if (is_on(r, "reward_model", false))
        set_option(r, "task", "reward");
}

static void read_file(reader *r)
{
    note_unmodelled(r, unmodelled, COUNT(unmodelled));
    note_if_split(r, "context_parallel_size|sequence_parallel_degree|dp_replicate_size|"
                     "expert_parallel_size");
    read_task(r);
    read_fsdp(r, 1);
    read_adapter(r);
    read_lora(r);
    read_kernels(r);
    read_optimizer(r, "optimizer");
    read_steps(r, "max_steps");
    take_each(r, "epochs=num_epochs|tensor-parallel=tensor_parallel_size|"
                 "reentrant=gradient_checkpointing_kwargs.use_reentrant");
    if (number_of(r, "val_set_size", 0) > 0 || is_set(r, "test_datasets"))
        take_key(r, "eval-batch", "eval_batch_size");

    bool offloads = text_is(r, "gradient_checkpointing", "offload|offload_disk|unsloth");
    if (offloads)
        set_switch(r, "checkpointing", true);
    else
        take_key(r, "checkpointing", "gradient_checkpointing");
    if (offloads || is_set(r, "activation_offloading"))
        set_switch(r, "activation-offload", true);

    read_compute(r, PRECISION_AUTO);
    r->habits->weights = r->habits->compute;
    r->habits->packed = is_on(r, "sample_packing", false);
    r->habits->global_batch = (int64_t)number_of(r, "batch_size", 0);
}

static void settle(const habits *h, job *j)
{
    (void)h;
    preset(j, j->sharding == SHARDING_ZERO3 ? "reentrant=true" : "reentrant=false");
}

static bool change_kernels(const change *c)
{
    const job *j = c->wanted;
    if (j->loss != LOSS_STANDARD && j->loss != LOSS_FUSED)
        return false;
    char plugins[VALUE_TEXT];
    if (document_text(&c->file->doc, "plugins", plugins))
        return false;
    bool cut = strstr(plugins, "CutCrossEntropyPlugin");
    bool liger_loss = j->loss == LOSS_FUSED && !cut;
    if ((liger_loss || j->fused_kernels) && !strstr(plugins, "LigerPlugin"))
        say_line(c, "plugins: [%s%s%s]", plugins, *plugins ? "," : "", liger_plugin);
    if (asks(c, "loss")) {
        if (cut)
            say_line(c, "cut_cross_entropy: %s", truth(j->loss == LOSS_FUSED));
        if (!cut || document_has(&c->file->doc, "liger_fused_linear_cross_entropy"))
            say_line(c, "liger_fused_linear_cross_entropy: %s", truth(liger_loss));
        return true;
    }
    say_line(c, "liger_rms_norm: %s", truth(j->fused_kernels & FUSE_NORM));
    say_line(c, "liger_rope: %s", truth(j->fused_kernels & FUSE_ROPE));
    say_line(c, "liger_glu_activation: %s", truth(j->fused_kernels & FUSE_MLP));
    return true;
}

static bool change_file(const change *c)
{
    const job *j = c->wanted;
    if (asks(c, "loss|fused-kernels"))
        return change_kernels(c);
    if (asks(c, "optimizer"))
        return change_optimizer(c, "optimizer");
    if (asks(c, "sharding|offload"))
        return change_sharding(c);
    if (asks(c, "checkpointing|activation-offload")) {
        /* Axolotl offloads only what checkpoints save. */
        if (j->activation_offload && !j->checkpointing)
            return false;
        char now[VALUE_TEXT];
        document_text(&c->file->doc, "gradient_checkpointing", now);
        bool both_in_one = position_in("offload|offload_disk|unsloth", now) >= 0;
        if (both_in_one || asks(c, "checkpointing"))
            say_line(c, "gradient_checkpointing: %s", truth(j->checkpointing));
        if (both_in_one || asks(c, "activation-offload"))
            say_line(c, "activation_offloading: %s", truth(j->activation_offload));
        return true;
    }
    if (!asks(c, "method|quant"))
        return false;
    bool four = j->method == METHOD_QLORA || j->quant == QUANT_4BIT;
    say_line(c, "adapter: %s", item_at("null|lora|qlora", four ? METHOD_QLORA : j->method).text);
    if (job_has_adapters(j) && !document_value(&c->file->doc, "lora_r")) {
        say_line(c, "lora_r: %lld", (long long)j->lora_rank);
        say_line(c, "lora_alpha: %g", j->lora_alpha);
    }
    if (job_has_adapters(j) && !document_value(&c->file->doc, "adapter"))
        say_targets(c, "lora_target_modules", "lora_target_linear: true");
    return change_load_bits(c);
}

const tool axolotl = {
    .name = "Axolotl",
    .release = "0.21",
    .model_key = "base_model",
    .revision_key = "revision_of_model",
    .defaults = "method=full|batch=1|grad-accum=1|seq=512|epochs=1|checkpointing=false|"
                "optimizer=adamw|lora-dropout=0|kbit-upcast=false|allocator=expandable",
    .keys = "batch=micro_batch_size|grad-accum=gradient_accumulation_steps|seq=sequence_len|"
            "lora-rank=lora_r",
    .uses_trainer = true,
    .read = read_file,
    .settle = settle,
    .change = change_file,
};
