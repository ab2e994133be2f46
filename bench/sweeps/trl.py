from .case import Case, Config, Dice, new_case, targets, trainer_arguments, zero


def _adapters(dice: Dice, case: Case) -> Config:
    config: Config = {"use_peft": True, "lora_r": dice.pick(8, 16, 64)}
    dense = case.model["model_type"] != "qwen3_moe"
    every = dense and dice.chance(0.4)
    config["lora_target_modules"] = "all-linear" if every else targets(dice, case)
    config["lora_dropout"] = dice.pick(0.0, 0.05)
    if dice.chance(0.4):
        config |= {"load_in_4bit": True, "use_bnb_nested_quant": dice.chance(0.5)}
    if dice.chance(0.1):
        config["use_dora"] = True
    return config


def _sharding(dice: Dice, case: Case, config: Config) -> None:
    kind = dice.pick("ddp", "fsdp", "fsdp", "zero")
    if kind == "zero":
        case.files["zero.json"] = zero(dice, dice.pick(2, 3))
        config["deepspeed"] = "zero.json"
    elif kind == "fsdp":
        config |= {"fsdp": True, "fsdp_config": {"version": dice.pick(1, 2, 2)}}
    if kind != "ddp" and "load_in_4bit" in config:
        config["bnb_4bit_quant_storage"] = config.get("dtype", "float32")


def draw(dice: Dice) -> Case:
    case = new_case(dice)
    task = dice.pick("sft", "sft", "sft", "sft", "dpo", "reward")
    config = trainer_arguments(dice, case)
    config |= {"model_name_or_path": "./model", "max_length": case.length}
    config["dataset_name"] = "texts" if task == "sft" else "pairs"
    config |= {"bf16": True} if case.has_bf16 else {"bf16": False, "fp16": True}
    if dice.chance(0.6):
        config |= _adapters(dice, case)
        config |= {"lora_task_type": "SEQ_CLS"} if task == "reward" else {}
    if dice.chance(0.75) and (case.has_bf16 or "use_peft" in config):
        config["dtype"] = "bfloat16" if case.has_bf16 else "float16"
    config["gradient_checkpointing"] = dice.chance(0.7)
    if config["gradient_checkpointing"] and dice.chance(0.2):
        config["gradient_checkpointing_kwargs"] = {"use_reentrant": True}
    flash = ["flash_attention_2"] * 2 if case.has_bf16 else []
    config["attn_implementation"] = dice.pick("sdpa", "sdpa", "sdpa", "eager", *flash)
    if dice.chance(0.2):
        config["use_liger_kernel"] = True
    if dice.chance(0.12):
        config["activation_offloading"] = True
    if task == "sft":
        case.packs = dice.chance(0.25)
        config |= {"packing": case.packs, "padding_free": dice.chance(0.15)}
        if dice.chance(0.1):
            config["label_smoothing_factor"] = 0.1
    if case.gpus > 1:
        _sharding(dice, case, config)
    case.config, case.options = config, ["--task", task]
    case.command = ["trl", task, "--config", "config.yaml"]
    return case


def draw_older(dice: Dice) -> Case:
    """For the release that ms-swift's environment has, which builds all the logits."""
    case = draw(dice)
    case.options += ["--trainer-version", "0.29"]
    return case
