#!/usr/bin/env python3
"""Time plans of huge jobs against a small one, and `fit` against `plan`.

    bench/search_speed.py [--program build/trainfit]

Exits with 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

from plan_speed import median_seconds

SMALL = "plan llama-3.1-8b --gpu h100 --method lora --checkpointing"
HUGE = "--gpu h100 --gpus 1024 --checkpointing"
LARGE = "llama-3.1-70b --gpu h100 --gpus 8 --seq 4096 --batch 2 --grad-accum 4"
FITTING = "--method lora --sharding fsdp2 --checkpointing"
# The command, the one it is held against, and the most times that it may take.
CASES = [
    (f"plan llama-3.1-405b {HUGE} --sharding fsdp2", SMALL, 10),
    (f"plan llama-3.1-405b {HUGE} --sharding zero3", SMALL, 10),
    (f"plan deepseek-v3 {HUGE} --sharding fsdp2 --quant none", SMALL, 10),
    (f"plan llama-3.1-405b {HUGE} --sharding ddp", SMALL, 10),
    (f"fit {LARGE}", f"plan {LARGE}", 50),
    (f"fit {LARGE} {FITTING}", f"plan {LARGE} {FITTING}", 50),
    ("fit llama-3.1-70b --gpu h100 --gpus 8", "plan llama-3.1-70b --gpu h100 --gpus 8", 50),
]


def main() -> int:
    parser = argparse.ArgumentParser(description="Time huge plans and searches.")
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build/trainfit"))
    args = parser.parse_args()

    met = True
    for command, baseline, most in CASES:
        ours, base = (median_seconds([args.program, *c.split()], 5) for c in (command, baseline))
        print(f"{ours * 1e3:5.0f} ms, {ours / base:4.1f}x (at most {most}x)  {command}")
        met &= ours / base <= most
    print(f"Targets: {'met' if met else 'missed'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
