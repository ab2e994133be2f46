"""Readings from nvidia-smi, under trainfit's names for them."""

import contextlib
import itertools
import subprocess
import threading
import time
from collections.abc import Iterator

from .findings import MIB, Json

# The fields of `nvidia-smi --help-query-gpu` that every driver has, and their units.
TEXTS = {"name": "name", "uuid": "uuid", "driver": "driver_version"}
NUMBERS = {
    "total_bytes": ("memory.total", MIB),
    "used_bytes": ("memory.used", MIB),
    "free_bytes": ("memory.free", MIB),
    "utilization_percent": ("utilization.gpu", 1),
    "temperature_c": ("temperature.gpu", 1),
    "power_watts": ("power.draw", 1),  # from Ampere on, the mean of the last second
    "power_limit_watts": ("power.limit", 1),
    "sm_clock_mhz": ("clocks.sm", 1),
}


def read(gpu: str) -> Json:
    """What a GPU lacks, which it gives as "[N/A]" or the like, is None."""
    fields = [*(field for field, _ in NUMBERS.values()), *TEXTS.values()]
    query = [f"--id={gpu}", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(
            ["nvidia-smi", *query], capture_output=True, text=True, timeout=15, check=False
        )
    except subprocess.TimeoutExpired as late:
        raise TimeoutError(f"nvidia-smi gave no answer in {late.timeout:.0f} s") from None
    rows = [line.split(", ") for line in done.stdout.splitlines()]
    cells = next((row for row in rows if len(row) == len(fields)), None)
    if done.returncode or not cells:
        said = (done.stdout + done.stderr).strip()
        raise OSError(f"nvidia-smi exited with {done.returncode}: {said}")
    reading: Json = dict(zip(TEXTS, cells[len(NUMBERS) :], strict=True))
    for (key, (_, unit)), cell in zip(NUMBERS.items(), cells, strict=False):
        number = float(cell) if cell[:1].isdigit() else None
        reading[key] = int(number * unit) if number is not None and unit == MIB else number
    return reading | {"time": time.monotonic()}


@contextlib.contextmanager
def polled(gpu: str) -> Iterator[list[Json]]:
    """Reads about ten times a second, from before the block to after it."""
    readings, stop = [read(gpu)], threading.Event()

    def poll() -> None:
        while not stop.wait(0.05):
            with contextlib.suppress(OSError):  # its neighbours stand in for a lost reading
                readings.append(read(gpu))

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield readings
    finally:
        stop.set()
        thread.join()
    readings.append(read(gpu))


def known(readings: list[Json], key: str) -> list[float]:
    return [each[key] for each in readings if each[key] is not None]


def mean(readings: list[Json], key: str) -> float | None:
    """Over time, by trapezoids."""
    points = [(each["time"], each[key]) for each in readings if each[key] is not None]
    if len(points) < 2:
        return None
    pairs = itertools.pairwise(points)
    area = sum((end - begin) * (first + last) / 2 for (begin, first), (end, last) in pairs)
    return float(area / (points[-1][0] - points[0][0]))
