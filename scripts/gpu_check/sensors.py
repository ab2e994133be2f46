"""Compares the commands that read the driver with nvidia-smi and with PyTorch."""

import json
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch

from . import smi
from .device import device_named
from .findings import GIB, MIB, Findings, Json, Setup, Skipped
from .load import product

SMI = "nvidia-smi"
# For each reading, the share and the amount by which it may differ.
READINGS = {
    "total_bytes": (0, MIB),
    "used_bytes": (0, 16 * MIB),
    "free_bytes": (0, 16 * MIB),
    "utilization_percent": (0, 10),
    "temperature_c": (0, 2),
    "power_watts": (0.1, 5),
}


def _smi_id(setup: Setup) -> str:
    if not setup.smi_id:
        raise Skipped("nvidia-smi gives no reading of the GPU")
    return setup.smi_id


def _gpu_in(listing: Json) -> Any:
    found = next((each for each in listing["devices"] if each["device"] == "cuda:0"), None)
    if not found:
        raise RuntimeError(f"trainfit does not see the GPU. {' '.join(listing['warnings'])}")
    return found


def _compare_readings(findings: Findings, ours: list[Json], theirs: list[Json]) -> None:
    """No two are of one instant, so our median is held to the range that nvidia-smi saw."""
    for key, (tolerance, slack) in READINGS.items():
        mine, seen = smi.known(ours, key), smi.known(theirs, key)
        value = statistics.median(mine) if mine else None
        nearest = min(max(value or 0, min(seen)), max(seen)) if seen else None
        findings.compare(key, value, SMI, nearest, tolerance, slack)


def devices(setup: Setup, findings: Findings) -> None:
    device = device_named(setup.device)
    if not setup.small:
        precision = _gpu_in(setup.ask("devices"))["precision"]
        findings.match("precision", precision, "PyTorch", device.describe()["precision"])
    gpu = _smi_id(setup)
    held = torch.ones(MIB if setup.small else GIB, dtype=torch.uint8, device=device.kind)
    device.wait()
    time.sleep(0 if setup.small else 1.5)  # nvidia-smi's power lags behind the new context's
    ours = []
    with smi.polled(gpu) as theirs:
        for _ in range(7):
            time.sleep(0.2)
            ours.append(_gpu_in(setup.ask("devices")))
    del held
    findings.detail(description=ours[0]["name"], smi_name=theirs[0]["name"])
    findings.match("same_name", ours[0]["name"] == theirs[0]["name"], SMI, True)
    findings.match("same_uuid", ours[0]["uuid"] == theirs[0]["uuid"], SMI, True)
    _compare_readings(findings, ours, theirs)


def run(setup: Setup, findings: Findings) -> None:
    record = Path(setup.folder, "run.jsonl")
    load = [sys.executable, "-m", "gpu_check.load", setup.device, 0.5 if setup.small else 6]
    with smi.polled(_smi_id(setup)) as readings:
        began = time.monotonic()
        said = setup.run("run", "--device", "cuda:0", "--json", "--record", record, "--", *load)
        seconds = time.monotonic() - began
    # The command's own warnings may come first.
    used = json.JSONDecoder().raw_decode(said.stderr[("\n" + said.stderr).index("\n{") :])[0]
    findings.note(*used["warnings"])
    findings.detail(
        energy_method=used["devices"][0]["energy_method"],
        samples=used["samples"],
        smi_samples=len(readings),
        idle_watts=readings[0]["power_watts"],
        peak_watts=max(smi.known(readings, "power_watts"), default=None),
    )
    watts, busy = smi.mean(readings, "power_watts"), smi.mean(readings, "utilization_percent")
    peaks = [max(smi.known(readings, key), default=None) for key in ("used_bytes", "temperature_c")]
    for key, theirs, tolerance, slack in (
        ("energy_joules", watts and watts * seconds, 0.1, 0),
        ("mean_power_watts", watts, 0.1, 5),
        ("mean_utilization_percent", busy, 0, 10),
        ("peak_memory_bytes", peaks[0], 0.01, 16 * MIB),
        ("peak_temperature_c", peaks[1], 0, 3),
    ):
        findings.compare(key, used[key], SMI, theirs, tolerance, slack)
    findings.compare("duration_seconds", used["duration_seconds"], "the clock", seconds, 0.05, 0.5)
    reported = setup.ask("report", record)["energy_joules"]
    findings.compare("reported_joules", reported, "run", used["energy_joules"], 0.001)


def watch_and_budget(setup: Setup, findings: Findings) -> None:
    metrics = Path(setup.folder, "gpu.prom")
    watch = ("watch", "--count", 7, "--interval", "200ms")
    with smi.polled(_smi_id(setup)) as theirs:
        lines = setup.run(*watch, "--json", "--prometheus", metrics).stdout.splitlines()
        budget = setup.ask(
            "budget", "--weights", "1GiB", "--per-item", "256MiB", "--safety", 0.5, "--max", 4096
        )
    _compare_readings(findings, [_gpu_in(json.loads(line)) for line in lines], theirs)
    total = re.search(r'^trainfit_memory_total_bytes.*"cuda:0".* (\S+)$', metrics.read_text(), re.M)
    exported = float(total[1]) if total else None
    findings.compare("prometheus_total_bytes", exported, SMI, theirs[-1]["total_bytes"], 0, MIB)
    free = theirs[-1]["free_bytes"]
    items = free and (free / 2 - GIB) // (256 * MIB)
    findings.compare("budget_items", budget["items"], SMI, items, 0, 1)


def plan(setup: Setup, findings: Findings) -> None:
    """`plan --gpu auto` and `plan --profile`, from the shell."""
    job = ("plan", "135m", "--method", "lora", "--seq", 256)
    if not setup.sensors:
        raise Skipped("trainfit sees no GPU")
    fit = setup.ask(*job, "--gpu", "auto")["fit"]
    findings.match("device", fit["device"], "devices", setup.sensors)
    device = device_named(setup.device)
    product(device, 256, 256, 256)()  # so that the context holds cuBLAS, as a job's does
    free = device.free_bytes()
    findings.compare("usable_bytes", fit["usable_bytes"], "PyTorch", free, 0, 256 * MIB)
    if setup.profile.exists():
        seconds = setup.ask(*job, "--profile", setup.profile)["speed"]["step_seconds"]
        findings.match("profile_gives_speed", bool(seconds), "the manual", True)
