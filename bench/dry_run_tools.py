#!/usr/bin/env python3
"""Dry runs of Axolotl, LLaMA-Factory, ms-swift, torchtune and TRL, beside `trainfit plan`.

    bench/dry_run_tools.py SHARED [NAME ...]

They run example recipes of their releases, and the configs in SHARED/cases. Only the model's
folder, the data and the output are changed. Needs scripts/make-tool-envs, PyYAML and tokenizers.
Exits with 1 if a run gives no plan.
"""

import argparse
import dataclasses
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from tools.inputs import write_data, write_model

Config = dict[str, Any]
ROOT = Path(__file__).parents[1]


@dataclasses.dataclass
class Run:
    tool: str
    recipe: str  # a pattern in the tool's environment, or the name of a case
    model: str
    gpu: str
    tokens: int  # in each answer
    gpus: int = 1


RUNS = {
    "axolotl": Run(
        "axolotl", "source/*/examples/llama-3/lora-1b.yml", "Llama-3.2-1B-Instruct", "a100", 700
    ),
    "llamafactory": Run(
        "llamafactory", "source/*/examples/train_lora/qwen3_lora_sft.yaml", "Qwen3-4B", "a100", 3000
    ),
    "llamafactory-zero3": Run(
        "llamafactory",
        "source/*/examples/train_full/qwen3_full_sft.yaml",
        "Qwen3-4B",
        "a100",
        3000,
        8,
    ),
    "ms-swift": Run("ms-swift", "source/*/README.md", "Qwen3-4B", "a100", 1950),
    "torchtune": Run(
        "torchtune",
        "lib/*/*/recipes/configs/llama3_1/8B_lora_single_device.yaml",
        "Llama-3.1-8B",
        "a100",
        3000,
    ),
    "axolotl-dpo-liger": Run("axolotl", "", "Qwen2.5-7B", "rtx4090", 8100),
    "axolotl-lora-4bit": Run("axolotl", "", "Llama-3.1-8B", "t4", 350),
    "factory-liger-vl": Run("llamafactory", "", "Qwen3-VL-4B-Instruct", "rtx4080", 9000),
    "factory-liger-eval": Run("llamafactory", "", "Qwen2.5-7B", "h100", 66_000),
    "torchtune-no-reshard": Run("torchtune", "", "Llama-3.1-70B-Instruct", "h100", 3000, 8),
    "trl-fsdp-accumulate": Run("trl", "", "Qwen3-32B", "h100", 3000, 16),
    "trl-fsdp-config-only": Run("trl", "", "Llama-3.1-8B", "a100-sxm-40gb", 3000, 8),
    "trl-qlora-zero3": Run("trl", "", "Llama-3.1-70B-Instruct", "rtx4090", 3000, 4),
    "trl-label-smoothing": Run("trl", "", "Qwen3-8B", "rtx4090", 7000),
    "trl-nll": Run("trl", "", "Qwen3-8B", "rtx4090", 5000),
}


def save(config: Config, folder: Path) -> None:
    (folder / "config.yaml").write_text(yaml.safe_dump(config))


def axolotl(recipe: Path, run: Run, folder: Path, env: Path) -> list[str]:
    data: Config = {"path": "alpaca.json", "type": "alpaca"}
    config = {
        "learning_rate": 1e-4,
        "gradient_accumulation_steps": 1,
        "optimizer": "adamw_torch_fused",
    }
    config |= yaml.safe_load(recipe.read_text())
    if config.get("rl"):
        data = {"path": "pairs.json", "type": "chatml.prompt_pairs", "split": "train"}
    if "Llama" in run.model:
        config.setdefault("special_tokens", {"pad_token": "<|end_of_text|>"})
    save(config | {"base_model": run.model, "datasets": [data]}, folder)
    return ["axolotl", "train", "config.yaml"]


def llamafactory(recipe: Path, run: Run, folder: Path, env: Path) -> list[str]:
    config = {"do_train": True, "output_dir": "output"} | yaml.safe_load(recipe.read_text())
    if "deepspeed" in config:
        config["deepspeed"] = str(next(env.glob(f"source/*/{config['deepspeed']}")))
    save(
        config | {"model_name_or_path": run.model, "dataset": "alpaca", "dataset_dir": "."}, folder
    )
    return ["llamafactory-cli", "train", "config.yaml"]


def ms_swift(recipe: Path, run: Run, folder: Path, env: Path) -> list[str]:
    """The first example of its README, as a shell script."""
    command = re.findall(r"^swift sft \\\n(?:.*\\\n)*.*", recipe.read_text(), re.MULTILINE)[0]
    command = re.sub(
        r"--model \S+", f"--model {run.model} --model_type qwen3 --template qwen3", command
    )
    (folder / "train.sh").write_text(
        re.sub(r"--dataset[^-]*(-\w[^-]*)*", "--dataset alpaca.json ", command)
    )
    return ["sh", "train.sh"]


def torchtune(recipe: Path, run: Run, folder: Path, env: Path) -> list[str]:
    """A case has only some of the keys, and the rest are those of the release's own recipe."""
    usual = next(env.glob("lib/*/*/recipes/configs/llama3_3/70B_lora.yaml"))
    config = yaml.safe_load(usual.read_text()) if run.gpus > 1 else {}
    for key, value in yaml.safe_load(recipe.read_text()).items():
        config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
    config["tokenizer"] |= {"path": f"{run.model}/tokenizer.model", "max_seq_len": 2048}
    config["checkpointer"]["checkpoint_dir"] = run.model
    config["dataset"] |= {"source": "json", "data_files": "alpaca.json"}
    save(config | {"output_dir": "output"}, folder)
    launch = f"--nproc_per_node {run.gpus} lora_finetune_distributed"
    name = launch if run.gpus > 1 else "lora_finetune_single_device"
    return shlex.split(f"tune run {name} --config config.yaml")


def trl(recipe: Path, run: Run, folder: Path, env: Path) -> list[str]:
    config = yaml.safe_load(recipe.read_text())
    if "deepspeed" in config:
        config["deepspeed"] = str(recipe.with_name(config["deepspeed"]))
    data = {"dataset_name": "texts", "output_dir": "output"}
    save(config | data | {"model_name_or_path": run.model}, folder)
    return ["trl", "sft", "--config", "config.yaml"]


COMMANDS: dict[str, Callable[[Path, Run, Path, Path], list[str]]] = {
    "axolotl": axolotl,
    "llamafactory": llamafactory,
    "ms-swift": ms_swift,
    "torchtune": torchtune,
    "trl": trl,
}


def summary(done: subprocess.CompletedProcess[str]) -> str:
    if not done.stdout:
        return done.stderr.strip().rpartition("\n")[2]
    plan = json.loads(done.stdout)
    return f"{plan['fit']['verdict']}, {plan['memory']['peak_allocated_bytes'] / 2**30:.2f} GiB"


def compare(name: str, given: argparse.Namespace, folder: Path) -> bool:
    run = RUNS[name]
    env = given.envs / run.tool
    recipe = next(env.glob(run.recipe)) if run.recipe else given.shared / f"cases/{name}.yaml"
    model = next(given.shared.glob(f"models/*--{run.model}/config.json"))
    write_model(folder / run.model, json.loads(model.read_text()))
    write_data(folder, [run.tokens] * 100 * run.gpus)
    words = COMMANDS[run.tool](recipe, run, folder, env)
    variables = os.environ | {"PATH": f"{env / 'bin'}:{os.environ['PATH']}"}
    options = ["--json", "--offline", "--gpu", run.gpu, "--gpus", str(run.gpus)]

    def trainfit(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["trainfit", *arguments], cwd=folder, env=variables, capture_output=True, text=True
        )

    began = time.monotonic()
    dry = trainfit("dry-run", *options, "--save-trace", "dry.trace", "--", *words)
    print(f"{name}\n  dry run: {summary(dry)}, in {time.monotonic() - began:.0f} s", flush=True)
    (folder / "log").write_text(dry.stderr)
    if "config.yaml" in words:
        print(f"  plan:    {summary(trainfit('plan', 'config.yaml', *options))}", flush=True)
    return bool(dry.stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=lambda text: Path(text).resolve())
    parser.add_argument("names", nargs="*", default=RUNS)
    parser.add_argument("--envs", type=Path, default=ROOT / "build/tool-envs")
    parser.add_argument(
        "--keep", type=Path, help="a new folder for each run's config, log and trace"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        planned = [
            compare(name, given, (given.keep or Path(scratch)) / name) for name in given.names
        ]
    return 0 if all(planned) else 1


if __name__ == "__main__":
    sys.exit(main())
