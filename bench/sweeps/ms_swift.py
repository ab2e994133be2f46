from .case import Case, Config, Dice, new_case, targets, trainer_arguments


def _adapters(dice: Dice, case: Case) -> Config:
    config: Config = {"tuner_type": "lora", "lora_rank": dice.pick(8, 16, 64)}
    config["lora_dropout"] = dice.pick(0.0, 0.05)
    config["target_modules"] = dice.pick(["all-linear"], targets(dice, case))
    if dice.chance(0.3):
        config |= {"quant_method": "bnb", "quant_bits": 4}
    if dice.chance(0.1):
        config["modules_to_save"] = ["embed_tokens", "lm_head"]
    return config


def draw(dice: Dice) -> Case:
    case = new_case(dice, ("llama", "qwen2", "qwen3") * 3 + ("mistral", "qwen3_moe"))
    task = dice.pick("sft", "sft", "sft", "sft", "sft", "dpo")
    config = trainer_arguments(dice, case)
    config |= _adapters(dice, case) if dice.chance(0.65) else {"tuner_type": "full"}
    data = "alpaca.json" if task == "sft" else "answers.json"
    config |= {"model": "./model", "model_type": case.model["model_type"], "template": "dummy"}
    config |= {"dataset": [data], "max_length": case.length, "check_model": False}
    if "eval_strategy" in config:
        config["val_dataset"] = [data]
    if case.has_bf16 and dice.chance(0.8):
        config["torch_dtype"] = "bfloat16"
    config["attn_impl"] = dice.pick("sdpa", "sdpa", "eager", *["flash_attn"] * 3 * case.has_bf16)
    if config["attn_impl"] == "flash_attn" and dice.chance(0.6):
        case.packs = task == "sft" and dice.chance(0.5)
        config["packing" if case.packs else "padding_free"] = True
    config["gradient_checkpointing"] = dice.chance(0.75)
    config["use_liger_kernel"] = task == "sft" and dice.chance(0.25)
    if case.gpus > 1 and dice.chance(0.75):
        config["deepspeed"] = "zero2" if "quant_bits" in config else dice.pick("zero2", "zero3")
    if task == "dpo":
        config["rlhf_type"] = "dpo"
    launch = ["env", f"NPROC_PER_NODE={case.gpus}"] if case.gpus > 1 else []
    case.config = config
    case.command = [*launch, "swift", "sft" if task == "sft" else "rlhf", "config.yaml"]
    return case
