"""Plans and catalogues, none of which needs PyTorch."""

import ctypes
import weakref

from ._library import (
    StrPath,
    Target,
    ask,
    ask_interruptibly,
    call,
    encode,
    library,
    make,
    options_for,
)
from ._results import Candidates, Gpus, Models, Plan


def plan(target: Target, **options: object) -> Plan:
    """As `trainfit plan`, with its flags as keywords: plan("gpt2", gpu="t4", lora_rank=8).

    A list is a training command's words, which are read and never executed.
    A run that does not fit is no error: read `fit.verdict`.
    """
    return Plan(*ask_interruptibly("plan", target, options))


def fit(target: Target, **options: object) -> Candidates:
    """As `trainfit fit`: the fastest settings that fit, each with its `changes` and its `plan`."""
    return Candidates(*ask_interruptibly("fit", target, options))


def gpus(name: str | None = None) -> Gpus:
    """The GPU catalogue, or the one entry that `name` resolves to."""
    return Gpus(*ask("gpus", None if name is None else encode(name)))


def models() -> Models:
    """The built-in models."""
    return Models(*ask("models"))


class Trace:
    """A recorded step, which can be planned again in milliseconds. `plan_model` makes them."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._handle = make("trace_parse", text.encode())
        weakref.finalize(self, library.trainfit_trace_free, self._handle)

    def plan(self, **options: object) -> Plan:
        """For another GPU, batch or length of run. The step itself cannot change."""
        with options_for("plan", options) as chosen:
            return Plan(*ask("trace_plan", self._handle, chosen))

    def save(self, path: StrPath) -> None:
        """Writes a file that `trainfit plan` reads."""
        call("trace_save", self._handle, encode(path))

    @property
    def forward_flops_per_item(self) -> float:
        """Matmuls, convolutions, attention and bias additions."""
        flops = ctypes.c_double()
        call("trace_forward_flops", self._handle, ctypes.byref(flops))
        return flops.value

    def __reduce__(self) -> tuple[type["Trace"], tuple[str]]:
        return Trace, (self._text,)


class TracedPlan(Plan):
    """What `plan_model` gives: a plan, and the trace behind it."""

    trace: Trace
