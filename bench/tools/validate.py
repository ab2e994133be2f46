"""Puts configs through a tool's own parser and validator, and prints what it says of each.

    validate.py TOOL FOLDER ...

Each folder has a config.yaml. Run it in a dry run, for the GPU that they ask about.
"""

import contextlib
import importlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import yaml

Validator = Callable[[], object]


def trl() -> Validator:
    from trl import get_peft_config
    from trl.scripts import dpo, reward, sft

    parsers = {"sft": sft.make_parser(), "dpo": dpo.make_parser(), "reward": reward.make_parser()}

    def validate() -> None:
        parser = parsers[Path("task").read_text()]
        *_, arguments, model, _ = parser.parse_args_and_config(["--config", "config.yaml"])
        get_peft_config(model)
        if (arguments.liger_kernel_config or {}).get("fused_linear_cross_entropy"):
            raise ValueError("its trainers refuse Liger's loss")

    return validate


def axolotl() -> Validator:
    from axolotl.cli.config import load_cfg

    return lambda: load_cfg("config.yaml")


def llama_factory() -> Validator:
    from llamafactory.hparams import get_train_args

    return lambda: get_train_args(yaml.safe_load(Path("config.yaml").read_text()))


def ms_swift() -> Validator:
    from swift.arguments import RLHFArguments, SftArguments
    from swift.cli.main import parse_yaml_args
    from swift.utils import parse_args

    def validate() -> None:
        words = ["config.yaml"]
        parse_yaml_args(words)
        _, unknown = parse_args(RLHFArguments if "--rlhf_type" in words else SftArguments, words)
        if unknown:
            raise ValueError(f"unknown arguments: {unknown}")

    return validate


def torchtune() -> Validator:
    from omegaconf import OmegaConf
    from torchtune.config import validate

    return lambda: validate(OmegaConf.load("config.yaml"))


def main() -> None:
    tools = {each.__name__: each for each in (trl, axolotl, llama_factory, ms_swift, torchtune)}
    for slow in ("transformers.trainer", "peft", "deepspeed"):  # once, and not in each child
        with contextlib.suppress(ImportError):
            importlib.import_module(slow)
    validate = tools[sys.argv[1].replace("-", "_")]()
    for folder in sys.argv[2:]:
        if child := os.fork():  # as each leaves state behind
            os.waitpid(child, 0)
            continue
        os.chdir(folder)
        refusal = None
        try:
            validate()
        except (Exception, SystemExit) as error:
            refusal = " ".join(f"{type(error).__name__}: {error}".split())[:400]
        print(f"\nvalidated {json.dumps([folder, refusal])}", flush=True)
        os._exit(0)


if __name__ == "__main__":
    main()
