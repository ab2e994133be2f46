"""Plans any PyTorch model, by tracing its own step."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .._dry_run import writing
from .._dry_run.model_step import HOST, Job, Step, rehearse
from .._dry_run.rehearsal import Rehearsal, borrowing, rehearsing
from .._dry_run.scaling import tapes_beside
from .._errors import InputError
from .._library import ask, options_for
from .._planning import Trace, TracedPlan
from . import calling
from .settings import seeded
from .tape import Tape, trace_text

_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
_USUAL_STEP_ONLY = ("loss", "targets", "grad_accum", "keep_outputs")


class _Batches:
    """Inputs and targets at any batch, or at their own if there is no telling how they grow."""

    def __init__(self, inputs: Any, targets: Any, batch: int | None) -> None:
        self._given = calling.plain(inputs), calling.plain(targets)
        self._made = callable(inputs)
        self.resized = not self._made and calling.leading_size(self._given) is not None
        self.scales = self._made or self.resized
        if callable(targets) and not self._made:
            raise InputError("targets are a function of the batch, so inputs must be one too")
        if self._made and targets is not None and not callable(targets):
            raise InputError("inputs are a function of the batch, so targets must be one too")
        self.batch = int(batch or (self.resized and calling.leading_size(self._given)) or 1)

    def at(self, batch: int) -> Any:
        if not self._made:
            return self._given
        return tuple(None if make is None else calling.plain(make(batch)) for make in self._given)


def _tapes(job: Job, batches: _Batches, warnings: list[str]) -> tuple[Rehearsal, list[Tape]]:
    def rehearse_at(batch: int) -> Rehearsal:
        return rehearse(job, batches.at(batch), batch if batches.resized else None)

    run = rehearse_at(batches.batch)
    tapes = [writing.tape_of(run, batches.batch)]
    if batches.scales:
        return run, tapes + tapes_beside(batches.batch, rehearse_at, warnings)
    warnings.append(
        "The largest batch is unknown: the inputs are not tensors that share a first "
        "dimension, and count as one batch. Pass them as a function of the batch."
    )
    return run, tapes


@contextlib.contextmanager
def _built(build: Any, hardware: dict[str, Any]) -> Iterator[Any]:
    if isinstance(build, torch.nn.Module) or not callable(build):
        yield build
        return
    with borrowing(hardware, HOST) as stand_ins:
        stand_ins.swap_into([build])  # it may change a model that exists
        with rehearsing(Rehearsal(hardware, stand_ins)):
            model = build()
        yield model


def plan_model(
    build: Callable[[], torch.nn.Module] | torch.nn.Module,
    inputs: Any,
    optimizer: Any = "adamw",
    gpu: str | None = None,
    *,
    loss: calling.Loss | None = None,
    targets: Any = None,
    step: Step | None = None,
    **options: Any,
) -> TracedPlan:
    """Rehearses a training step, with no weights and no GPU, and plans it.

    build: makes the model. A model that exists already works too, and is left as it is.
    inputs, targets: examples, whose first dimension is the batch; or functions of the batch.
    optimizer: "adamw", "adamw-foreach", "sgd", None, an optimizer, or a class or function that
        makes one from the parameters.
    loss: takes (outputs, targets) or (outputs). By default the model's own, or else MSE.
    step: your own, as step(model, optimizer, inputs), in place of the usual one.
    Other keywords are those of `plan`. The result's `trace` can be saved, or planned again.
    """
    given = {
        key
        for key, value in (options | {"loss": loss, "targets": targets}).items()
        if value is not None
    }
    if step is not None and (unused := [key for key in _USUAL_STEP_ONLY if key in given]):
        raise InputError(f"with a step of your own, {' and '.join(unused)} must be part of it")
    options["gpu"] = gpu
    named = isinstance(optimizer, str)
    with options_for("plan", options | {"optimizer": optimizer if named else None}) as chosen:
        resolved = ask("hardware", chosen).data

    settings: dict[str, object] = {"optimizer": resolved["optimizer"]} if named else {}
    weight_type = autocast_type = None
    if "precision" in given:
        half, _, mixed = resolved["precision"].partition("-")
        weight_type = torch.float32 if mixed else _TYPES[half]
        autocast_type = _TYPES[half] if resolved["autocast"] else None
        settings["precision"] = resolved["precision"]
        if step is None:
            settings["autocast"] = resolved["autocast"]
        elif mixed:
            raise InputError("with a step of your own, torch.autocast must be part of it")
    grad_accum, keep_outputs = (
        int(options.get("grad_accum") or 1),
        bool(options.get("keep_outputs")),
    )
    if step is None:
        settings |= {"grad-accum": grad_accum, "keep-outputs": keep_outputs}

    warnings: list[str] = []
    with _built(build, resolved) as model:
        calling.check_module(model)
        choice = resolved["optimizer"] if named else optimizer
        job = Job(
            model,
            choice,
            step,
            loss,
            resolved,
            weight_type,
            autocast_type,
            grad_accum,
            keep_outputs,
        )
        with seeded(0, HOST):
            batches = _Batches(inputs, targets, options.get("batch"))
            run, tapes = _tapes(job, batches, warnings)
            example = batches.at(batches.batch)[0]

    if isinstance(example, dict) and getattr(example.get("input_ids"), "ndim", 0) == 2:
        settings["seq"] = example["input_ids"].shape[1]
    header = writing.header_of(run, tapes[0], settings=settings) | {"warnings": warnings}
    trace = Trace(trace_text(header, tapes))
    planned = trace.plan(**options)
    result = TracedPlan(planned.to_dict(), str(planned))
    result.trace = trace
    return result
