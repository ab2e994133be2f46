from .case import Case, Config, Dice, new_case, targets, trainer_arguments, zero


def _method(dice: Dice, case: Case) -> Config:
    kind = dice.pick("lora", "lora", "lora", "lora", "full", "full", "freeze")
    config: Config = {"finetuning_type": kind}
    if kind == "freeze":
        config["freeze_trainable_layers"] = dice.pick(1, 2)
    if kind != "lora":
        return config
    config |= {"lora_rank": dice.pick(8, 16, 64), "lora_dropout": dice.pick(0.0, 0.05)}
    config["lora_target"] = dice.pick("all", ",".join(targets(dice, case)))
    if dice.chance(0.35):
        config |= {"quantization_bit": 4, "double_quantization": dice.chance(0.7)}
        config["upcast_layernorm"] = dice.chance(0.3)
    if dice.chance(0.1):
        config["additional_target"] = "embed_tokens,lm_head"
    return config


def draw(dice: Dice) -> Case:
    case = new_case(dice)
    stage = dice.pick("sft", "sft", "sft", "sft", "pt", "dpo", "rm")
    config = trainer_arguments(dice, case) | _method(dice, case)
    data = {"sft": "alpaca", "pt": "texts"}.get(stage, "pairs")
    config |= {"model_name_or_path": "./model", "stage": stage, "do_train": True}
    config |= {"template": "empty", "dataset": data, "dataset_dir": ".", "cutoff_len": case.length}
    if "eval_strategy" in config:
        config["eval_dataset"] = data
    config[dice.pick("bf16", "bf16", "bf16", "pure_bf16") if case.has_bf16 else "fp16"] = True
    config["flash_attn"] = dice.pick("auto", "sdpa", "disabled", *["fa2"] * 2 * case.has_bf16)
    config["enable_liger_kernel"] = dice.chance(0.3)
    config["disable_gradient_checkpointing"] = dice.chance(0.2)
    if dice.chance(0.2):
        config |= dice.pick({"use_unsloth_gc": True}, {"use_reentrant_gc": False})
    if stage == "sft" and dice.chance(0.3):
        config[dice.pick("packing", "neat_packing")] = case.packs = True
    if stage == "dpo":
        config["pref_loss"] = dice.pick("sigmoid", "sigmoid", "orpo", "simpo")
    if case.gpus > 1 and dice.chance(0.75) and "quantization_bit" not in config:
        case.files["zero.json"] = zero(dice, dice.pick(2, 3))
        config["deepspeed"] = "zero.json"
    case.config, case.command = config, ["llamafactory-cli", "train", "config.yaml"]
    return case
