#!/usr/bin/env python3
"""plan_model against real steps on the CPU, for the models of examples/models.py.

Needs trainfit and torch installed. Exits with 1 if a peak is off by over 2%, or FLOPs differ.
"""

import functools
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "examples"))

import real_step
from models import MODELS

import trainfit


def main() -> int:
    met = True
    print(f"{'model':27}{'batch':>6}{'real, B':>15}{'error':>9}  matmul and convolution FLOPs")
    for name, (build, inputs, batch) in MODELS.items():
        plan = trainfit.plan_model(build, inputs, gpu="cpu", batch=batch)
        prepare = functools.partial(real_step.usual_step, build, functools.partial(inputs, batch))
        real, flops = real_step.allocator_peak(prepare), real_step.counted_flops(prepare())
        error = plan.memory.peak_allocated_bytes / real - 1
        equal = all(
            plan.compute[f"{kind}_flops"] == flops[kind] for kind in ("matmul", "convolution")
        )
        print(f"{name:27}{batch:6}{real:15,}{error:+9.3%}  {'equal' if equal else 'DIFFERENT'}")
        met &= abs(error) < 0.02 and equal
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
