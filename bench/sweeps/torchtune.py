from .case import Case, Config, Dice, new_case

_BUILDERS = {"llama": "llama3_1", "qwen2": "qwen2", "mistral": "mistral"}


def _component(name: str, **arguments: object) -> Config:
    return {"_component_": name, **arguments}


def _model(dice: Dice, case: Case, adapts: bool) -> Config:
    """The family's own builder, with the sizes of the checkpoint's config."""
    sizes, family = case.model, _BUILDERS[case.model["model_type"]]
    sizes["tie_word_embeddings"] &= family == "qwen2"
    config = _component(
        f"torchtune.models.{family}.{'lora_' * adapts}{family}",
        vocab_size=sizes["vocab_size"],
        num_layers=sizes["num_hidden_layers"],
        num_heads=sizes["num_attention_heads"],
        num_kv_heads=sizes["num_key_value_heads"],
        embed_dim=sizes["hidden_size"],
        intermediate_dim=sizes["intermediate_size"],
        max_seq_len=sizes["max_position_embeddings"],
    )
    if sizes["tie_word_embeddings"]:
        config["tie_word_embeddings"] = True
    if not adapts:
        return config
    return config | {
        "lora_attn_modules": dice.pick(["q_proj", "v_proj"], ["q_proj", "v_proj", "output_proj"]),
        "apply_lora_to_mlp": dice.chance(0.7),
        "apply_lora_to_output": not sizes["tie_word_embeddings"] and dice.chance(0.2),
        "lora_rank": dice.pick(8, 16, 64),
        "lora_alpha": 16,
        "lora_dropout": dice.pick(0.0, 0.05),
        "quantize_base": dice.chance(0.3),
    }


def _optimizer(dice: Dice, case: Case) -> Config:
    if case.gpus == 1 and dice.chance(0.25):
        return _component("bitsandbytes.optim.AdamW8bit", lr=1e-4)
    return _component("torch.optim.AdamW", lr=1e-4, fused=dice.chance(0.7))


def draw(dice: Dice) -> Case:
    case = new_case(dice, ("llama", "llama", "qwen2", "mistral"))
    case.gpu = case.gpu if case.has_bf16 else "a100"
    case.gpus = dice.pick(1, 1, 1, 2, 4, 8)
    adapts = dice.chance(0.6)
    pairs = adapts and dice.chance(0.2)
    case.packs = not pairs and dice.chance(0.2)
    loss = dice.pick(
        *["torchtune.modules.loss.CEWithChunkedOutputLoss"] * 4, "torch.nn.CrossEntropyLoss"
    )
    data = _component(
        f"torchtune.datasets.{'preference' if pairs else 'alpaca'}_dataset",
        source="json",
        data_files="conversations.json" if pairs else "alpaca.json",
        split="train",
    )
    config: Config = {
        "output_dir": "output",
        "model": _model(dice, case, adapts),
        "tokenizer": _component(
            "torchtune.models.llama3.llama3_tokenizer",
            path="model/tokenizer.model",
            max_seq_len=case.length,
        ),
        "checkpointer": _component(
            "torchtune.training.FullModelHFCheckpointer",
            checkpoint_dir="./model",
            checkpoint_files=["model.safetensors"],
            output_dir="output",
            model_type="LLAMA3",
        ),
        "dataset": data | ({} if pairs else {"packed": case.packs}),
        "loss": _component("torchtune.rlhf.loss.DPOLoss" if pairs else loss),
        "optimizer": _optimizer(dice, case),
        "lr_scheduler": _component(
            "torchtune.training.lr_schedulers.get_cosine_schedule_with_warmup", num_warmup_steps=0
        ),
        "metric_logger": _component("torchtune.training.metric_logging.StdoutLogger"),
        "batch_size": case.batch,
        "gradient_accumulation_steps": min(case.accumulation, 2),
        "enable_activation_checkpointing": dice.chance(0.65),
        "dtype": dice.pick("bf16", "bf16", "bf16", "bf16", "fp32"),
    }
    config |= {"device": "cuda", "epochs": 1, "max_steps_per_epoch": None, "compile": False}
    config |= {"seed": 0, "shuffle": True, "resume_from_checkpoint": False}
    config["enable_activation_offloading"] = config[
        "enable_activation_checkpointing"
    ] and dice.chance(0.3)
    if not adapts:
        config["optimizer_in_bwd"] = case.accumulation == 1 and dice.chance(0.5)
    if not config.get("optimizer_in_bwd") and dice.chance(0.3):
        config["clip_grad_norm"] = 1.0
    if case.gpus > 1:
        config["fsdp_reshard_after_forward"] = dice.chance(0.75)
    recipe = f"{'lora' if adapts else 'full'}_{'dpo' if pairs else 'finetune'}"
    recipe += "_distributed" if case.gpus > 1 else "_single_device"
    launch = ["--nproc_per_node", str(case.gpus)] if case.gpus > 1 else []
    case.config, case.command = config, ["tune", "run", *launch, recipe, "--config", "config.yaml"]
    return case
