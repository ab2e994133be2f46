"""Checks trainfit's reading of command lines against a tool's own parser.

Run it with the Python that has the tool. For seeded commands, the plan of the command must equal
that of the config which the real parser makes of it. Each answer of `fit` must pass that parser,
and give the plan that it promised.
"""

import argparse
import contextlib
import importlib
import io
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

Config = dict[str, Any]
Parser = Callable[[list[str]], Config]

MODEL = "qwen3-0.6b"
SWITCH = [True, False]
TRAINER: dict[str, list[Any]] = {
    "per_device_train_batch_size": [2, 16, 64],
    "gradient_accumulation_steps": [1, 4],
    "gradient_checkpointing": SWITCH,
    "bf16": SWITCH,
    "optim": ["adamw_torch", "adafactor"],
    "learning_rate": [1e-4],
    "warmup_steps": [-1, 5],
    "deepspeed": [{"zero_optimization": {"stage": 2}}],
    "gradient_checkpointing_kwargs": [{"use_reentrant": True}, {"use_reentrant": False}],
}
LORA: dict[str, list[Any]] = {"lora_alpha": [8], "lora_dropout": [0.1], "use_dora": SWITCH}
FACTORY = TRAINER | LORA | {"cutoff_len": [512, 4096], "lora_target": ["q_proj,v_proj", "all"]}
TUNE_FILE = {
    "model": {"_component_": "torchtune.models.llama3_2.llama3_2_1b"},
    "tokenizer": {"max_seq_len": 1024},
    "optimizer": {"_component_": "torch.optim.AdamW", "fused": True},
    "batch_size": 2,
    "dtype": "bf16",
}
# Each form of command: its first words, the file that those name, and the keys that it varies.
FORMS: dict[str, tuple[str, Config, dict[str, list[Any]]]] = {
    "trl": (
        f"trl sft --model_name_or_path {MODEL} --nproc_per_node 2",
        {},
        TRAINER | LORA | {
            "use_peft": SWITCH,
            "max_length": [512, 4096, None],
            "lora_target_modules": [["q_proj"], ["q_proj", "up_proj"]],
        },
    ),
    "ms-swift": (
        f"NPROC_PER_NODE=2 swift sft --model {MODEL} --dataset a b --max_length 2048",
        {},
        TRAINER | LORA | {
            "tuner_type": ["lora", "full"],
            "deepspeed": ["zero2", "zero3_offload"],
            "target_modules": [["all-linear"], ["q_proj", "up_proj"]],
        },
    ),
    "llamafactory": (
        f"NPROC_PER_NODE=2 lmf train --model_name_or_path {MODEL} --template qwen",
        {},
        FACTORY,
    ),
    "llamafactory-overrides": (
        "NPROC_PER_NODE=2 lmf train base.yaml",
        {"model_name_or_path": MODEL, "stage": "sft", "cutoff_len": 1024},
        FACTORY,
    ),
    "axolotl": (
        "CUDA_VISIBLE_DEVICES=0,1 axolotl train base.yaml",
        {"base_model": MODEL, "micro_batch_size": 2, "lora_r": 8, "lora_target_linear": True},
        {
            "micro_batch_size": [4, 64],
            "sequence_len": [1024, 4096],
            "adapter": ["lora"],
            "lora_r": [64],
            "sample_packing": SWITCH,
            "flash_attention": SWITCH,
            "optimizer": ["adamw_bnb_8bit"],
        },
    ),
    "torchtune": (
        "tune run --nproc_per_node 2 full_finetune_distributed --config base.yaml",
        TUNE_FILE,
        {
            "batch_size": [1, 32],
            "tokenizer.max_seq_len": [512, 4096, None],
            "tokenizer": [{"path": "a"}],
            "optimizer": ["bitsandbytes.optim.AdamW8bit"],
            "optimizer.fused": SWITCH,
            "enable_activation_checkpointing": SWITCH,
        },
    ),
}  # fmt: skip


def imported(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def by_argparse(parser: Any, skipped: int) -> Parser:
    def parse(words: list[str]) -> Config:
        given, left = parser.parse_known_args(words[skipped:])
        if left not in ([], ["--nproc_per_node", "2"]):
            raise ValueError(f"it does not know {left}")
        named = {word.lstrip("-").split("=")[0].replace("-", "_") for word in words}
        values = {k: v for k, v in vars(given).items() if {k, f"no_{k}"} & named}
        return {k: json.loads(v) if str(v).startswith('{"') else v for k, v in values.items()}

    return parse


def factory_overrides(words: list[str]) -> Config:
    sys.argv = ["train", *words[3:]]
    return dict(imported("llamafactory.hparams.read_args")())


def axolotl(words: list[str]) -> Config:
    context = imported("axolotl.cli.main.train").make_context("train", words[3:])
    if context.args:
        raise ValueError(f"it does not know {context.args}")
    config = dict(FORMS["axolotl"][1])
    for key, value in context.params.items():
        if key != "config" and context.get_parameter_source(key).name == "COMMANDLINE":
            config[key] = imported("axolotl.cli.config._coerce_value")(value, config.get(key))
    return config


def torchtune(words: list[str]) -> Config:
    parser = imported("torchtune.config._parse.TuneRecipeArgumentParser")()
    merge = imported("torchtune.config._utils._merge_yaml_and_cli_args")
    merged = merge(*parser.parse_known_args(words[5:]))
    return dict(imported("omegaconf.OmegaConf").to_container(merged))


def real_parser(form: str) -> Parser:
    if form == "trl":
        return by_argparse(imported("trl.scripts.sft.make_parser")(), 2)
    if form == "ms-swift":
        with imported("swift.utils.utils._patch_get_type_hints")():
            classes = [imported("swift.arguments.SftArguments")]
            return by_argparse(imported("transformers.HfArgumentParser")(classes), 3)
    if form == "llamafactory":
        classes = imported("llamafactory.hparams.parser._TRAIN_ARGS")
        return by_argparse(imported("transformers.HfArgumentParser")(classes), 3)
    return {"axolotl": axolotl, "torchtune": torchtune}.get(form, factory_overrides)


def spell(form: str, key: str, value: Any, dice: random.Random) -> list[str]:
    text = json.dumps(value) if isinstance(value, dict) else str(value)
    if form in ("torchtune", "llamafactory-overrides"):
        return [f"{key}={text}"]
    name = key.replace("_", "-") if form == "axolotl" or dice.random() < 0.3 else key
    if isinstance(value, bool) and (form == "axolotl" or dice.random() < 0.4):
        return [f"--{'' if value else 'no-' if name != key or '_' not in key else 'no_'}{name}"]
    if isinstance(value, bool):
        text = dice.choice(["True", "true", "1", "y"] if value else ["False", "no", "0", "f"])
    if isinstance(value, list):
        return [f"--{name}", *value]
    return dice.choice([[f"--{name}", text], [f"--{name}={text}"]])


def ask(program: Path, *words: str) -> Any:
    command = [str(program), words[0], "--json", "--offline", "--gpu", "l4", *words[1:]]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout or "null")


def essence(plan: Any) -> Any:
    return plan and (plan["job"], plan["memory"], plan["fit"]["verdict"])


def parsed_plan(program: Path, parse: Parser, words: list[str], *flags: str) -> Any:
    Path("parsed.yaml").write_text(json.dumps(parse(words)))
    task = ["--task", "sft"] if words[0] == "trl" else []
    return ask(program, "plan", "parsed.yaml", "--gpus", "2", *task, *flags)


def check_answers(program: Path, parse: Parser, words: list[str]) -> tuple[int, int]:
    """Those that are only arguments, and those of them that hold."""
    tried = held = 0
    for answer in (ask(program, "fit", "--", *words) or {}).get("candidates", []):
        lines = [line for line in answer["file_changes"] if "ALLOC_CONF" not in line]
        if any(line.startswith("#") for line in lines) or answer["plan"]["job"]["gpus"] != 2:
            continue
        tried += 1
        allocator = ["--allocator", answer["plan"]["job"]["allocator"]]
        try:
            plan = parsed_plan(program, parse, words + shlex.split(" ".join(lines)), *allocator)
        except (SystemExit, ValueError):
            plan = None
        if plan and plan["memory"] == answer["plan"]["memory"]:
            held += 1
        else:
            print("The answer does not hold:", shlex.join(words), lines)
    return tried, held


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("form", choices=FORMS)
    options.add_argument("--program", type=Path, default=Path("build/trainfit"))
    options.add_argument("--count", type=int, default=40)
    given = options.parse_args()
    program = given.program.resolve()
    start, base, keys = FORMS[given.form]
    parse = real_parser(given.form)
    dice = random.Random(0)
    compared = same = answers = held = 0
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        os.chdir(folder)
        Path("base.yaml").write_text(json.dumps(base))
        while compared < given.count:
            words = shlex.split(start)
            for key in dice.sample(sorted(keys), dice.randint(1, 6)):
                words += spell(given.form, key, dice.choice(keys[key]), dice)
            try:
                expected = essence(parsed_plan(program, parse, words))
            except (SystemExit, ValueError):
                continue  # the tool has no such spelling
            planned = essence(ask(program, "plan", "--", *words))
            if not expected and not planned:
                continue  # no such job is planned, in either form
            compared += 1
            if planned == expected:
                same += 1
            else:
                print("Not the same plan:", shlex.join(words))
            tried, good = check_answers(program, parse, words)
            answers, held = answers + tried, held + good
    print(f"{given.form}: {same} of {compared} commands, {held} of {answers} answers")
    return int(same < compared or held < answers)


if __name__ == "__main__":
    sys.exit(main())
