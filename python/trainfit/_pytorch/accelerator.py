"""The GPU that PyTorch is using: its stream, how to wait for it, and its allocator's counters."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch


class Held(NamedTuple):
    allocated: int
    reserved: int
    peak: int


class Accelerator:
    def __init__(self, device: torch.device) -> None:
        self._api: Any = getattr(torch, device.type)
        self._single = device.type == "mps"  # which has no index, streams or peak
        index = device.index
        self._index = self._api.current_device() if index is None and not self._single else index
        self.label: str = device.type if self._single else f"{device.type}:{self._index}"
        self._has_events = device.type == "cuda" and not torch.version.hip

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Makes it this thread's device, and so its context the current one."""
        with contextlib.nullcontext() if self._single else self._api.device(self._index):
            self._api.synchronize()
            yield

    def stream(self) -> int | None:
        return self._api.current_stream(self._index).cuda_stream if self._has_events else None

    @property
    def wait_for_clock(self) -> Callable[[], None] | None:
        """What has to follow work for the clock to time it; None where CUDA's events do that."""
        return None if self._has_events else self._api.synchronize

    def reset_peak(self) -> None:
        if not self._single:
            self._api.reset_peak_memory_stats(self._index)

    def peak_reserved(self) -> int | None:
        return None if self._single else int(self._api.max_memory_reserved(self._index))

    def memory(self) -> Held | None:
        if self._single:
            return None
        counters = ("memory_allocated", "memory_reserved", "max_memory_allocated")
        return Held(*(getattr(self._api, counter)(self._index) for counter in counters))


def _started(kind: str) -> bool:
    if kind == "mps":
        return bool(torch.backends.mps.is_available() and torch.mps.current_allocated_memory())
    return bool(getattr(torch, kind).is_initialized())


def accelerator_in_use(device: object = None) -> Accelerator | None:
    """The one named, or else the first. None unless PyTorch has started it: this never does."""
    label = "auto" if device is None else str(device)
    for kind in ("cuda", "xpu", "mps"):
        if label.partition(":")[0] in (kind, "auto") and _started(kind):
            return Accelerator(torch.device(kind if label == "auto" else label))
    return None
