"""A callback for transformers' Trainer."""

import contextlib
import inspect
import logging
import statistics
import sys
import time
import warnings
from typing import Any

from transformers import Trainer, TrainerCallback

from .._dry_run.trainer_step import plan_trainer
from .._errors import FitWarning, InputError
from .._library import StrPath
from .._machine import Monitor
from .._results import Plan
from .._section import Section
from .accelerator import accelerator_in_use

_logger = logging.getLogger("trainfit")
_GIB = 1 << 30


def _log(message: str) -> None:
    if not _logger.hasHandlers():
        print(message, file=sys.stderr)
    elif _logger.level == logging.NOTSET:  # it was asked for, so the root's level does not hide it
        _logger.handle(_logger.makeRecord("trainfit", logging.INFO, __file__, 0, message, (), None))
    else:
        _logger.info(message)


def _running_trainer() -> Any:
    """A callback is not given its Trainer, but is called from inside it."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    if frame is None:
        raise InputError("the callback was not called by a transformers Trainer")
    return frame.f_locals["self"]


def _place(trainer: Any) -> dict[str, Any]:
    """The weights are on the device already, and must not count against what is free as well."""
    gpu = accelerator_in_use(trainer.args.device)
    if gpu and (memory := gpu.memory()):
        return {"device": gpu.label, "held": memory.reserved}
    models = filter(None, (trainer.model, getattr(trainer, "ref_model", None)))
    held = sum(each.nbytes for model in models for each in model.parameters())
    return {"device": trainer.args.device, "held": held}


def _plan(trainer: Any, loader: Any, chosen: dict[str, Any]) -> Plan:
    options = {"steps": trainer.state.max_steps - trainer.state.global_step or None}
    return plan_trainer(
        trainer, loader, options | ({} if "gpu" in chosen else _place(trainer)) | chosen
    )


def _comparison(plan: Plan | None, measured: Section) -> str:
    rows = [
        ("peak allocated, GiB", "memory", "peak_allocated_bytes", _GIB),
        ("peak reserved, GiB", "memory", "peak_reserved_bytes", _GIB),
        ("step, s", "speed", "step_seconds", 1),
        ("run, s", "speed", "total_seconds", 1),
        ("energy, kJ", "speed", "energy_joules", 1000),
    ]
    lines = [f"{'trainfit':22}{'predicted':>12}{'measured':>12}{'error':>9}"]
    for title, section, key, unit in rows:
        pair = plan[section][key] if plan else None, measured[key]
        cells = "".join(f"{'?':>12}" if each is None else f"{each / unit:12.4g}" for each in pair)
        error = f"{pair[0] / pair[1] - 1:+9.1%}" if pair[0] and pair[1] else ""
        lines.append(f"{title:22}{cells}{error}")
    return "\n".join(lines)


class TrainfitCallback(TrainerCallback):
    """Warns before the first step if the run will not fit, and logs predicted beside measured.

    Keywords are those of `Trace.plan`; and `batch`, `seq`, `grad_accum` and `optimizer`, which
    are planned in place of the Trainer's own.
    Afterwards, `plan` and `measured` hold both sides. `record` names a file for the readings, with
    each step as a region, for `trainfit.report(file, plan=callback.plan)`.
    """

    def __init__(self, *, record: StrPath | None = None, **options: object) -> None:
        self._record = record
        self._recording: Monitor | None = None
        self._step = contextlib.ExitStack()
        self._options = options
        self._open = contextlib.ExitStack()
        self._step_seconds: list[float] = []
        self._step_began = 0.0
        self.plan: Plan | None = None
        self.measured: Section | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._open.close()  # what a run that raised has left
        self._recording = None
        self._step_seconds.clear()
        self.plan = self.measured = None
        if not state.is_world_process_zero:
            return
        try:
            self.plan = _plan(_running_trainer(), parts["train_dataloader"], self._options)
        except Exception as error:  # a missing forecast must never cost the run
            _logger.warning("trainfit has no plan for this run: %s", error)
        if self.plan and self.plan.fit.verdict in ("does_not_fit", "tight"):
            warnings.warn(f"\n{self.plan}", FitWarning, stacklevel=2)

        self._gpu = accelerator_in_use(args.device)
        try:
            monitor = Monitor(device=self._gpu.label if self._gpu else "cpu", record=self._record)
        except InputError:  # PyTorch has the GPU, and its driver's sensors are out of reach
            monitor = Monitor(device="cpu", record=self._record)
        self._recording = monitor if self._record else None
        self._open.enter_context(monitor)
        self._used = self._open.enter_context(monitor.sample("training"))

    def on_step_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._recording:
            self._step.enter_context(self._recording.sample("step"))
        self._step_began = time.perf_counter()

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._step_seconds.append(time.perf_counter() - self._step_began)
        self._step.close()

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if not state.is_world_process_zero:
            return
        self._open.close()
        gpu = self._gpu
        held = gpu.memory() if gpu else None
        steady = self._step_seconds[1:] or self._step_seconds
        self.measured = Section(
            {
                "peak_allocated_bytes": held.peak if held else None,
                "peak_reserved_bytes": gpu.peak_reserved() if gpu else None,
                "step_seconds": statistics.median(steady) if steady else None,
                "total_seconds": self._used.duration_seconds,
                "energy_joules": self._used.energy_joules,
            }
        )
        _log(_comparison(self.plan, self.measured))
