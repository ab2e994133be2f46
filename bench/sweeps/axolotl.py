from .case import Case, Config, Dice, new_case, optimizer, targets, zero


def _adapters(dice: Dice, case: Case) -> Config:
    config: Config = {"adapter": dice.pick("lora", "qlora"), "lora_r": dice.pick(8, 16, 64)}
    config |= {"lora_alpha": 32, "lora_dropout": dice.pick(0.0, 0.05)}
    if config["adapter"] == "qlora" or dice.chance(0.1):
        config["load_in_4bit"] = True
    if case.model["model_type"] != "qwen3_moe" and dice.chance(0.6):
        config["lora_target_linear"] = True
    else:
        config["lora_target_modules"] = targets(dice, case)
    if dice.chance(0.3):
        config |= {f"lora_{part}_kernel": False for part in ("mlp", "qkv", "o")}
    if dice.chance(0.12):
        config["lora_modules_to_save"] = ["embed_tokens", "lm_head"]
    return config


def _liger(dice: Dice) -> Config:
    config: Config = {"plugins": ["axolotl.integrations.liger.LigerPlugin"]}
    kernels = ("rope", "rms_norm", "glu_activation", "fused_linear_cross_entropy")
    return config | {f"liger_{kernel}": dice.chance(0.75) for kernel in kernels}


def _sharding(dice: Dice, case: Case) -> Config:
    kind = dice.pick("ddp", "fsdp", "fsdp", "zero")
    if kind == "zero":
        case.files["zero.json"] = zero(dice, dice.pick(2, 3))
        return {"deepspeed": "zero.json"}
    layer = case.model["architectures"][0].replace("ForCausalLM", "DecoderLayer")
    fsdp = {"auto_wrap_policy": "TRANSFORMER_BASED_WRAP", "transformer_layer_cls_to_wrap": layer}
    fsdp |= {"reshard_after_forward": dice.chance(0.8), "state_dict_type": "FULL_STATE_DICT"}
    return {"fsdp_version": 2, "fsdp_config": fsdp} if kind == "fsdp" else {}


def draw(dice: Dice) -> Case:
    case = new_case(dice)
    config: Config = {
        "base_model": "./model",
        "datasets": [{"path": "alpaca.json", "type": "alpaca"}],
        "dataset_num_proc": 1,
        "learning_rate": 1e-4,
        "sequence_len": case.length,
        "micro_batch_size": case.batch,
        "gradient_accumulation_steps": case.accumulation,
        "optimizer": optimizer(dice, case),
        "gradient_checkpointing": dice.chance(0.75),
    }
    config |= {"bf16": dice.pick("auto", True)} if case.has_bf16 else {"bf16": "auto"}
    flash = ["flash_attention_2"] * 3 if case.has_bf16 else []
    config["attn_implementation"] = dice.pick("sdpa", "sdpa", "eager", *flash)
    if dice.chance(0.65):
        config |= _adapters(dice, case)
    if dice.chance(0.3):
        config |= _liger(dice)
    if config["gradient_checkpointing"] and dice.chance(0.15):
        config["activation_offloading"] = True
    elif config["gradient_checkpointing"] and dice.chance(0.2):
        config["gradient_checkpointing_kwargs"] = {"use_reentrant": True}
    if dice.chance(0.15):
        config["rl"] = "dpo"
        config["datasets"] = [{"path": "pairs.json", "type": "chatml.prompt_pairs"}]
    else:
        config["sample_packing"] = case.packs = dice.chance(0.4)
        if dice.chance(0.3):
            config |= {"evals_per_epoch": 1, "test_datasets": [config["datasets"][0] | {}]}
            config["test_datasets"][0]["split"] = "train"
    if case.gpus > 1:
        config |= _sharding(dice, case)
    case.config, case.command = config, ["axolotl", "train", "config.yaml"]
    if case.gpus == 1:
        case.command += ["--launcher", "python"]
    return case
