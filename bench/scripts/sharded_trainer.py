"""transformers' Trainer on several GPUs, for a job that is given as JSON of trainfit's options."""

import json
import os
import sys
from typing import Any

import torch
import transformers

job = json.loads(sys.argv[2])
sharding, offload = job["sharding"], job.get("offload", "none")
REDUCE_IN_FP32 = job.get("reduce-precision") == "fp32"


def fsdp_arguments() -> dict[str, Any]:
    policies = {"layers": "TRANSFORMER_BASED_WRAP", "size": "SIZE_BASED_WRAP", "none": "NO_WRAP"}
    config = {
        "version": int(sharding[-1]),
        "cpu_offload": offload == "all",
        "auto_wrap_policy": policies[job["fsdp-wrap"]],
        "min_num_params": job.get("fsdp-min-params", 0),
        "cpu_ram_efficient_loading": job["load-on-first-rank"],
    }
    arguments = {"fsdp": True, "fsdp_config": config}
    group = job.get("shard-group")
    if sharding == "fsdp2":
        config["reshard_after_forward"] = job["reshard"]
        if group:
            import accelerate

            arguments["parallelism_config"] = accelerate.ParallelismConfig(
                dp_replicate_size=job["gpus"] // group, dp_shard_size=group
            )
        return arguments
    strategies = ("SHARD_GRAD_OP", "FULL_SHARD", "HYBRID_SHARD_ZERO2", "HYBRID_SHARD")
    os.environ["FSDP_SHARDING_STRATEGY"] = strategies[job["reshard"] + 2 * bool(group)]
    prefetching = {"before": "backward_pre", "after": "backward_post", "none": "no_prefetch"}
    config["backward_prefetch"] = prefetching[job["fsdp-prefetch"]]
    config["forward_prefetch"] = job["fsdp-forward-prefetch"]
    config["use_orig_params"] = job["fsdp-orig-params"]
    return arguments


def deepspeed_arguments() -> dict[str, Any]:
    keys = {
        "zero-bucket": "reduce_bucket_size",
        "zero-overlap": "overlap_comm",
        "zero-prefetch": "stage3_prefetch_bucket_size",
        "zero-persist": "stage3_param_persistence_threshold",
        "zero-live": "stage3_max_live_parameters",
        "zero-reuse": "stage3_max_reuse_distance",
        "zero-sub-group": "sub_group_size",
        "gather-on-save": "stage3_gather_16bit_weights_on_model_save",
    }
    zero = {key: job[option] for option, key in keys.items() if option in job}
    if offload != "none":
        zero["offload_optimizer"] = {"device": "cpu"}
    if offload == "all":
        zero["offload_param"] = {"device": "cpu"}
    config = {
        "zero_optimization": {"stage": int(sharding[-1]), **zero},
        "bf16": {"enabled": True},
        "data_types": {"grad_accum_dtype": "fp32" if REDUCE_IN_FP32 else None},
        "train_micro_batch_size_per_gpu": "auto",
        "gradient_accumulation_steps": "auto",
        "gradient_clipping": "auto",
    }
    return {"deepspeed": config}


by_library = {"fsdp": fsdp_arguments, "zero": deepspeed_arguments, "ddp": dict}
arguments = transformers.TrainingArguments(
    "output",
    per_device_train_batch_size=job["batch"],
    gradient_accumulation_steps=job["grad-accum"],
    gradient_checkpointing=job["checkpointing"],
    gradient_checkpointing_kwargs={"use_reentrant": job.get("reentrant", False)},
    bf16=job["autocast"] or sharding.startswith("zero"),
    optim="adamw_torch_fused" if job["optimizer"] == "adamw" else "adamw_torch",
    accelerator_config={
        "gradient_accumulation_kwargs": {"sync_each_batch": job.get("sync-each-batch", False)}
    },
    eval_strategy="epoch" if "eval-batch" in job else "no",
    per_device_eval_batch_size=job.get("eval-batch", 1),
    prediction_loss_only=True,
    use_liger_kernel=job.get("loss") == "fused",
    liger_kernel_config=dict.fromkeys(("rms_norm", "rope", "swiglu"), False),
    num_train_epochs=1,
    save_strategy="no",
    report_to=[],
    **by_library[sharding[:4]](),
)

loading = {"dtype": torch.float32 if job["precision"] == "bf16-mixed" else torch.bfloat16}
if job.get("attention") == "flash":
    loading["attn_implementation"] = "flash_attention_2"
if job["method"] == "qlora":
    loading["quantization_config"] = transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=torch.bfloat16,
        bnb_4bit_use_double_quant=True,
        bnb_4bit_quant_storage=torch.uint8 if job["quant-storage"] == "uint8" else torch.bfloat16,
    )
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], **loading)
if job["method"] != "full":
    import peft

    targets = job["lora-targets"]
    adapters = peft.LoraConfig(
        r=job["lora-rank"],
        target_modules=targets if targets == "all-linear" else targets.split(","),
        task_type="CAUSAL_LM",
    )
    wide = job["adapter-precision"] == "fp32"
    model = peft.get_peft_model(model, adapters, autocast_adapter_dtype=wide)
    for each in filter(lambda each: each.requires_grad and not wide, model.parameters()):
        each.data = each.data.bfloat16()

row = dict.fromkeys(("input_ids", "labels"), torch.ones(job["seq"], dtype=torch.long))
rows = [row] * (job["gpus"] * job["batch"] * job["grad-accum"] * 12)
trainer = transformers.Trainer(
    model,
    arguments,
    train_dataset=rows,
    eval_dataset=rows[: job["gpus"] * job.get("eval-batch", 1)],
)
if REDUCE_IN_FP32 and sharding.startswith("fsdp"):
    plugin = trainer.accelerator.state.fsdp_plugin
    types = {"param_dtype": torch.bfloat16, "reduce_dtype": torch.float32}
    plugin.mixed_precision_policy = type(plugin.mixed_precision_policy)(**types)
trainer.train()
trainer.save_model()
