"""Compares trainfit's timers and its calibration with PyTorch's own timing."""

import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import trainfit

from .device import Device, Step, device_named
from .findings import MIB, Findings, Setup, Skipped
from .load import product, repeat_for
from .networks import Mlp, squared_outputs

TORCH = "PyTorch"
CALLS = 30


def _compare_timers(
    setup: Setup, findings: Findings, name: str, step: Step, **options: Any
) -> None:
    """PyTorch's events lie just inside ours, so both time the same calls."""
    device = device_named(setup.device)
    inner: list[Callable[[], float]] = []
    ours = trainfit.measure(
        lambda: inner.append(device.timed(step)),
        warmup=5,
        repeat=CALLS,
        device=setup.device,
        **options,
    )
    theirs = statistics.median(milliseconds() for milliseconds in inner[-CALLS:])
    findings.compare(f"{name}_ms", ours.median_ms, TORCH, theirs, 0.02, 0.1)
    findings.note(*ours.warnings)
    findings.detail(**{f"{name}_clock": ours.clock})


def timer(setup: Setup, findings: Findings) -> None:
    device = device_named(setup.device)
    side = 512 if setup.small else 8192
    large, small = product(device, side, side, side), product(device, 128, 128, 128)
    _compare_timers(setup, findings, "large_product", large)
    _compare_timers(setup, findings, "many_launches", lambda: [small() for _ in range(200)])
    with device.other_stream():
        _compare_timers(setup, findings, "other_stream", large)
    _compare_timers(setup, findings, "flushed_cache", large, flush_l2=True)


def _median_ms(device: Device, step: Step) -> float:
    return statistics.median(device.timed(step)() for _ in range(CALLS))


def _calibrated(setup: Setup, findings: Findings) -> Any:
    seconds = 4 if setup.small else 30
    flags = ("calibrate", "--device", setup.device, "--seconds", seconds, "--output", setup.profile)
    try:
        return setup.ask(*flags)
    except RuntimeError as fault:
        if "--blas" not in str(fault):
            raise
        # It asks for a library, so give it the one that PyTorch has loaded.
        product(device_named(setup.device), 64, 64, 64)()
        name = "libopenblas" if setup.small else "libcublas"
        loaded = re.search(rf"/.*/{name}\.so.*", Path("/proc/self/maps").read_text())
        if not loaded:
            raise Skipped(str(fault)) from None
        findings.note(f"Given PyTorch's {name}, because {fault}")
        return setup.ask(*flags, "--blas", loaded[0])


def _rate(device: Device, step: Step, amount: float, seconds: float) -> float:
    step()
    calls, spent = repeat_for(device, step, seconds)
    return amount * calls / spent


def calibrate(setup: Setup, findings: Findings) -> None:
    profile = _calibrated(setup, findings)
    findings.note(*profile.pop("assumptions"), *profile.pop("warnings"))
    findings.detail(profile=profile)
    device = device_named(setup.device)
    seconds = 0.1 if setup.small else 1
    tolerance = None if setup.small else 0.25  # on a CPU, PyTorch has another BLAS

    precision = device.describe()["precision"]
    shapes = [each for each in profile["matmul"] if each["dtype"] == precision]
    shape = max(shapes, key=lambda each: each["m"] * each["n"] * each["k"])
    m, n, k = (shape[side] for side in "mnk")
    flops = _rate(device, product(device, m, n, k), 2 * m * n * k, seconds)
    findings.detail(description=f"{precision}, {m} x {n} x {k}")
    findings.compare(
        "matmul_tflops", shape["flops_per_second"] / 1e12, TORCH, flops / 1e12, tolerance
    )

    longest = max(profile["bandwidth"], key=lambda each: each["bytes"])
    total, term = torch.rand(2, longest["bytes"] // 12, device=device.kind)
    moved = _rate(device, lambda: total.add_(term), longest["bytes"], seconds)
    ours = longest["bytes_per_second"]
    findings.compare("bandwidth_gb_per_second", ours / 1e9, TORCH, moved / 1e9, tolerance)


def model(setup: Setup, findings: Findings) -> None:
    """measure_model, calibrate and gpu_memory, on one MLP."""
    device = device_named(setup.device)
    width = 256 if setup.small else 2048
    network = Mlp(width, 4).to(device.kind)
    inputs = torch.randn(2 * width, width, device=device.kind)
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-5)
    tolerance = None if setup.small else 0.15  # other calls are timed, and a CPU is shared

    def infer() -> None:
        with torch.no_grad():
            network(inputs)

    def train() -> None:
        network.zero_grad()
        squared_outputs(network(inputs)).backward()

    timed = trainfit.measure_model(network, inputs, loss=squared_outputs, warmup=5, repeat=CALLS)
    assert timed.inference and timed.training
    findings.match("device", timed.header.device, TORCH, setup.device)
    for name, ours, step in (
        ("inference", timed.inference, infer),
        ("training", timed.training, train),
    ):
        findings.compare(f"{name}_ms", ours.median_ms, TORCH, _median_ms(device, step), tolerance)
    if not setup.small:
        peak = device.peaks().allocated
        findings.compare("peak_bytes", timed.training.peak_memory_bytes, TORCH, peak, 0.05, MIB)
        held = trainfit.gpu_memory().peak_allocated_bytes
        findings.compare("gpu_memory_peak_bytes", held, TORCH, peak, 0)

    report = trainfit.calibrate(
        network, optimizer, inputs, inputs, batch_size=len(inputs), steps=20
    )
    whole = _median_ms(device, lambda: [each() for each in (train, optimizer.step)])
    ours_ms = 1000 * report.step_time_median_seconds
    findings.compare("calibrated_step_ms", ours_ms, TORCH, whole, tolerance and 2 * tolerance)
