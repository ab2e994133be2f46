"""This machine's devices, and what a block of code uses of them."""

import contextlib
import math
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from ctypes import c_char_p, c_void_p
from pathlib import Path

from ._errors import InputError
from ._library import StrPath, ask, encode, library, make, options_for
from ._results import Budget, Checks, Devices, GpuMemory, Usage
from ._section import Result


def devices(**options: object) -> Devices:
    """As `trainfit devices`. Makes no CUDA context."""
    with options_for("devices", options) as chosen:
        return Devices(*ask("devices", chosen))


def doctor() -> Checks:
    """As `trainfit doctor`: which back ends can be used here, and why the others cannot."""
    return Checks(*ask("doctor"))


def budget(
    weights: int | str | None = None, per_item: int | str | None = None, **options: object
) -> Budget:
    """How many items fit in the memory that is free now. Sizes are bytes, or like "2GiB"."""
    with options_for("budget", {"weights": weights, "per_item": per_item, **options}) as chosen:
        return Budget(*ask("budget", chosen))


def gpu_memory(device: object = None) -> GpuMemory:
    """What PyTorch's allocator holds on a GPU, and what the GPU has free. All None off a GPU."""
    label = f"cuda:{device}" if isinstance(device, int) else device
    held: tuple[int | None, ...] = (None, None, None)
    if "torch" in sys.modules:
        from ._pytorch.accelerator import accelerator_in_use

        if accelerator := accelerator_in_use(label):
            label, held = accelerator.label, accelerator.memory() or held
    found = devices(device=label)
    one = next(each for each in found if each.device == found.selected)
    room = (None, None) if one.type == "cpu" else (one.free_bytes, one.total_bytes)
    keys = ("allocated", "reserved", "peak_allocated", "free", "total")
    figures = {f"{key}_bytes": value for key, value in zip(keys, held + room, strict=True)}
    header = {"format": "trainfit-gpu-memory", "version": 1, "device": one.device}
    return GpuMemory(header | figures)


@contextlib.contextmanager
def _options_with_plan(command: str, options: dict[str, object]) -> Iterator[c_void_p]:
    """The library reads a plan from a file, so one that is an object goes through one."""
    with contextlib.ExitStack() as stack:
        if isinstance(plan := options.get("plan"), Result):
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "plan.json"
            plan.save(path)
            options = {**options, "plan": path}
        yield stack.enter_context(options_for(command, options))


def report(*records: StrPath, **options: object) -> Usage:
    """As `trainfit report`. `plan` is a file, or what `trainfit.plan` or `fit` gave."""
    paths = (c_char_p * (len(records) + 1))(*map(encode, records))
    with _options_with_plan("report", options) as chosen:
        return Usage(*ask("report", paths, chosen))


class Monitor:
    """Samples the GPUs' power, memory and utilization on a thread of its own.

    with trainfit.Monitor().sample() as used:
        train()
    print(used.energy_joules)

    Other keywords are those of `trainfit run`, such as `device`, `record` and `plan`. With a
    plan, what `close` gives has a `comparison`, whose step time is that of blocks named "step".
    """

    def __init__(self, interval_ms: float = 50, **options: object) -> None:
        with _options_with_plan("run", {"interval": interval_ms, **options}) as chosen:
            self._handle = make("monitor_start", chosen)
        self._stop = weakref.finalize(self, library.trainfit_monitor_stop, self._handle, None, None)
        self._device = options.get("device")
        self._lock = threading.RLock()
        self._open: dict[int, tuple[c_void_p, Usage]] = {}
        self._whole: Usage | None = None

    def available(self) -> bool:
        """Whether there is a GPU to sample. Without one, results have the host's figures alone."""
        return self._stop.alive and devices(device=self._device).selected != "cpu"

    @contextlib.contextmanager
    def sample(self, name: str = "sample") -> Iterator[Usage]:
        """The result is filled in when the block ends, also if it raises. Blocks may nest."""
        used = Usage({}, "Nothing yet: this is filled in when its block ends.")
        with self._lock:
            if not self._stop.alive:
                raise InputError("this monitor is closed; make another")
            self._open[id(used)] = (make("region_begin", self._handle, encode(name)), used)
        try:
            yield used
        finally:
            self._end(id(used))

    def _end(self, key: int) -> None:
        with self._lock:
            if key in self._open:
                region, used = self._open.pop(key)
                Usage.__init__(used, *ask("region_end", region))

    def close(self) -> Usage | None:
        """Ends any open block, stops the thread, and gives all that was used since the start."""
        with self._lock:
            for key in list(self._open):
                self._end(key)
            if self._stop.detach():
                self._whole = Usage(*ask("monitor_stop", self._handle))
            return self._whole

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, raised: object, error: object, traceback: object) -> None:
        ended_well = raised is None or (isinstance(error, SystemExit) and not error.code)
        with self._lock:
            if not ended_well and self._stop.alive:  # so that no profile is corrected from it
                library.trainfit_monitor_exited(self._handle, 1, math.nan, 0)
            self.close()
