#!/usr/bin/env python3
"""Hold `trainfit plan --gpu cpu --profile` against real PyTorch steps on this machine.

    bench/cpu_steps.py path/to/gpt2 path/to/SmolLM2-135M

Each folder needs only a config.json. This needs torch, transformers and peft, and a quiet machine
for about five minutes. Exits with 1 if the median error is over the target.
"""

import argparse
import gc
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import peft
import torch
import transformers

SIZES = ["1x32", "1x128", "4x128", "1x512"]
TARGET = 0.15


def build(folder: str, method: str) -> torch.nn.Module:
    config = transformers.AutoConfig.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    if method == "lora":
        conv1d = config.model_type == "gpt2"
        lora = peft.LoraConfig(r=16, target_modules="all-linear", fan_in_fan_out=conv1d)
        model = peft.get_peft_model(model, lora)
    return model.train()


def step_seconds(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer, batch: int, seq: int
) -> float:
    """The median of three steps, after one that warms up."""
    tokens = torch.randint(model.config.vocab_size, (batch, seq))
    times = []
    for _ in range(4):
        start = time.perf_counter()
        model(input_ids=tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def planned_seconds(plan: list[str], batch: int, seq: int) -> float:
    flags = ["--batch", str(batch), "--seq", str(seq), "--gpu", "cpu", "--json"]
    return float(json.loads(subprocess.check_output(plan + flags))["speed"]["step_seconds"])


def compare(args: argparse.Namespace, profile: str) -> list[float]:
    errors = []
    print(f"{'model':30}{'method':8}{'size':>7}{'planned':>10}{'measured':>10}{'error':>8}")
    for folder, method in itertools.product(args.models, ["full", "lora"]):
        gc.collect()
        model = build(folder, method)
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(trained, lr=1e-5, fused=True)
        plan = [args.program, "plan", folder, "--method", method, "--profile", profile]
        for size in args.sizes:
            batch, seq = map(int, size.split("x"))
            planned = planned_seconds(plan, batch, seq)
            measured = step_seconds(model, optimizer, batch, seq)
            errors.append(planned / measured - 1)
            job = f"{Path(folder).name:30}{method:8}{size:>7}"
            print(f"{job}{planned:8.2f} s{measured:8.2f} s{errors[-1]:+8.1%}", flush=True)
    return errors


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare planned and real steps on the CPU.")
    parser.add_argument("models", nargs="+", help="folders with a config.json")
    parser.add_argument("--sizes", nargs="+", default=SIZES, metavar="BATCHxSEQ")
    parser.add_argument("--profile", help="one to use, in place of calibrating now")
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build/trainfit"))
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()

    with tempfile.TemporaryDirectory() as folder:
        profile = args.profile or f"{folder}/profile.json"
        if not args.profile:
            subprocess.check_call([args.program, "calibrate", "--device=cpu", "--output", profile])
        errors = [abs(error) for error in compare(args, profile)]
    median = statistics.median(errors)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    print(f"Median {median:.1%} (target {TARGET:.0%}), worst {max(errors):.1%}")
    return 0 if median <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
