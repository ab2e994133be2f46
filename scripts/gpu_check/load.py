"""Matrix products, to keep a device busy. As a program, it takes the device and the seconds."""

import sys
import time

import torch

from .device import Device, Step, device_named

TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def product(device: Device, m: int, n: int, k: int) -> Step:
    """In the device's usual precision."""
    like = {"device": device.kind, "dtype": TYPES[device.describe()["precision"]]}
    left, right = torch.randn(m, k, **like), torch.randn(k, n, **like)
    result = torch.empty(m, n, **like)
    return lambda: torch.mm(left, right, out=result)


def repeat_for(device: Device, step: Step, seconds: float) -> tuple[int, float]:
    """Calls it back to back for at least that long. Gives the calls and the seconds they took."""
    device.wait()
    began, calls, more = time.perf_counter(), 0, 2
    while True:
        for _ in range(more):
            step()
        device.wait()
        calls, spent = calls + more, time.perf_counter() - began
        if spent >= seconds:
            return calls, spent
        more = int((seconds - spent) * calls / spent) + 1


def main(label: str, seconds: str) -> None:
    device = device_named(label)
    side = 256 if label == "cpu" else 8192
    repeat_for(device, product(device, side, side, side), float(seconds))
    time.sleep(float(seconds) / 4)  # nvidia-smi's power lags by up to a second


if __name__ == "__main__":
    main(*sys.argv[1:])
