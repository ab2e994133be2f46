#!/usr/bin/env python3
"""What the timers add to a call, and how their median agrees with torch.utils.benchmark's.

Needs trainfit and torch installed, and `make`. Exits with 1 if a target is missed.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch
import torch.utils.benchmark

import trainfit

MOST_OVERHEAD_US = 2
MOST_DISAGREEMENT = 0.03
CALLS = 100_000
ROUNDS = 21


def python_overhead() -> float:
    times: list[float] = []
    read = trainfit.measure(lambda: None, repeat=CALLS).median_ms * 1e3
    trainfit.measure(lambda: times.append(time.perf_counter()), warmup=0, repeat=CALLS)
    between = (times[-1] - times[0]) / (CALLS - 1) * 1e6
    print(f"Python timer: an empty call reads {read:.2f} µs, and takes {between:.2f} µs in all")
    return between


def disagreement() -> float:
    """In alternating rounds, so that the machine's own drift falls on both alike."""
    torch.set_num_threads(1)
    weight = torch.randn(256, 256)
    trial = torch.randn(1024, 256)
    rows = round(1024 / trainfit.measure(lambda: trial @ weight).median_ms)
    inputs = torch.randn(rows, 256)

    def step() -> None:
        inputs @ weight

    timer = torch.utils.benchmark.Timer("step()", globals={"step": step})
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(trainfit.measure(step, repeat=200).median_ms)
        theirs.append(timer.blocked_autorange(min_run_time=0.2).median * 1e3)
    ratio: float = statistics.median(a / b for a, b in zip(ours, theirs, strict=True)) - 1
    print(
        f"A matmul: {statistics.median(ours):.3f} ms against torch.utils.benchmark's "
        f"{statistics.median(theirs):.3f} ms; paired rounds differ by {ratio:+.2%}"
    )
    return abs(ratio)


def main() -> int:
    in_c = subprocess.run([Path(__file__).parents[1] / "build/bench_timer"], check=False)
    met = [
        in_c.returncode == 0,
        python_overhead() < MOST_OVERHEAD_US,
        disagreement() < MOST_DISAGREEMENT,
    ]
    print(f"Targets (100 ns, 2 µs, 3%): {'met' if all(met) else 'missed'}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
