"""Calibrates a model: the library leads, and calls back here for each piece of PyTorch's work."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

import torch

from .. import _library
from .._errors import InputError, TrainfitError
from .._results import Calibration
from . import calling
from .accelerator import Accelerator
from .flops import forward_flops_per_item
from .settings import patched, seeded
from .snapshot import Snapshot


def _dataset(features: Any, targets: Any, name: str) -> tuple[Any, int]:
    """Arrays become tensors that share their memory."""
    pair = tuple(
        torch.as_tensor(part) if hasattr(part, "__array__") else calling.plain(part)
        for part in (features, targets)
    )
    count = calling.leading_size(pair)
    if not count:
        sizes = [len(tensor) for tensor in calling.tensors_in(pair) if tensor.dim()]
        raise InputError(
            f"the {name} features and targets must be tensors with the same number of rows, and "
            f"at least one; they have {sizes or 'none'}"
        )
    return pair, count


class _Work:
    """The trainer's functions, and the first exception of any: none can cross the library."""

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
        loss: calling.Loss | None,
        device: torch.device,
    ) -> None:
        self.model, self.optimizer, self.device = model, optimizer, device
        self.objective = calling.Objective(loss, self._no_targets)
        self.gpu = None if device.type == "cpu" else Accelerator(device)
        self.failure: BaseException | None = None

    @staticmethod
    def _no_targets(output: torch.Tensor) -> torch.Tensor:
        raise InputError("there are no targets, and the model gives no loss; pass one or the other")

    def batch(self, data: Any, rows: torch.Tensor | slice) -> Any:
        def take(tensor: torch.Tensor) -> torch.Tensor:
            if not tensor.dim():
                return tensor
            taken = tensor.detach()[rows].to(self.device)
            return taken.requires_grad_(tensor.requires_grad)

        return calling.map_tensors(take, data)

    def loss_of(self, data: Any, rows: torch.Tensor | slice) -> torch.Tensor:
        features, targets = self.batch(data, rows)
        return self.objective(calling.call_model(self.model, features), targets)

    def wait(self) -> None:
        if self.gpu and self.gpu.wait_for_clock:
            self.gpu.wait_for_clock()

    def train(self, data: Any, rows: torch.Tensor) -> float:
        def closure() -> torch.Tensor:
            self.optimizer.zero_grad(set_to_none=True)
            value = self.loss_of(data, rows)
            calling.backward(value)
            return value

        if isinstance(self.optimizer, torch.optim.LBFGS):
            value = self.optimizer.step(closure)
        else:
            value = closure()
            self.optimizer.step()
        self.wait()
        return float(value.detach())

    def validate(self, data: Any, count: int, batch_size: int) -> None:
        def every_batch() -> None:
            for start in range(0, count, batch_size):
                self.loss_of(data, slice(start, start + batch_size))

        self.model.eval()
        calling.evaluate_with_least_gradients(every_batch)
        self.wait()

    def save(self, path: bytes) -> None:
        state = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        torch.save(state, os.fsdecode(path))

    def report_memory(self, *places: Any) -> None:
        for place, value in zip(places, (self.gpu and self.gpu.memory()) or (), strict=True):
            place[0] = value

    def guarded(self, function: Callable[..., object]) -> Callable[..., int]:
        def call(context: object, *arguments: object) -> int:
            try:
                if self.failure is None:
                    function(*arguments)
            except BaseException as failure:
                self.failure = failure
            return int(self.failure is not None)

        return call

    def run(self, trainer: _library.Trainer, options: ctypes.c_void_p) -> Calibration:
        usual_hook = sys.unraisablehook

        def keep_interrupt(event: Any) -> None:
            # Ctrl-C inside the library is raised as the next callback begins, outside its `try`.
            if isinstance(event.exc_value, KeyboardInterrupt):
                self.failure = event.exc_value
            else:
                usual_hook(event)

        try:
            with patched(sys, "unraisablehook", keep_interrupt):
                answer = _library.ask("calibrate_model", ctypes.byref(trainer), options)
        except TrainfitError:
            if self.failure is None:
                raise
        if self.failure is not None:
            raise self.failure
        return Calibration(*answer)


def _trainer(work: _Work, data: Any, validate: Callable[[], None]) -> _library.Trainer:
    def train(items: Any, count: int, loss: Any) -> None:
        rows = (ctypes.c_int64 * count).from_address(ctypes.addressof(items.contents))
        loss[0] = work.train(data, torch.frombuffer(rows, dtype=torch.int64).clone())

    trainer = _library.Trainer(
        size=ctypes.sizeof(_library.Trainer),
        stream=work.gpu.stream() if work.gpu else None,
        train=_library.TrainFunction(work.guarded(train)),
        validate=_library.CallFunction(work.guarded(validate)),
        save_checkpoint=_library.SaveFunction(work.guarded(work.save)),
    )
    if work.gpu and work.gpu.memory():
        trainer.gpu_memory = _library.MemoryFunction(work.guarded(work.report_memory))
    return trainer


def calibrate(
    model: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    features: Any,
    targets: Any,
    batch_size: int = 256,
    steps: int = 50,
    total_steps: int | None = None,
    loss: calling.Loss | None = None,
    device: object = None,
    seed: int = 0,
    validation: tuple[Any, Any] | None = None,
    *,
    checkpoint_dir: _library.StrPath | None = None,
) -> Calibration:
    """Runs real optimizer steps on seeded random batches, a validation pass and a checkpoint.

    features, targets: tensors, or tuples or dicts of them, with one row for each item.
    total_steps: of the whole run, whose time, energy and FLOPs are then projected.
    loss: takes (outputs, targets); mean squared error by default.
    device: where to run; by default where the model is. It is moved back afterwards.
    validation: (features, targets); by default the first `steps` batches of the training data.
    Weights, buffers, gradients, optimizer and random state and train mode are all restored.
    """
    calling.check_module(model)
    data, count = _dataset(features, targets, "training")
    options: dict[str, object] = {
        "samples": count,
        "batch": batch_size,
        "steps": steps,
        "total_steps": total_steps,
        "seed": seed,
        "checkpoint_dir": checkpoint_dir,
    }
    with _library.options_for("calibrate-model", options):  # refuses bad counts before any work
        pass
    batch_size, seed = int(batch_size), int(seed)
    if validation is None:
        held_out = data, min(count, int(steps) * batch_size)
    elif isinstance(validation, tuple | list) and len(validation) == 2:
        held_out = _dataset(*validation, "validation")
    else:
        raise InputError("validation must be a pair: (features, targets)")
    home = calling.device_of(model)
    place = home if device is None else torch.device(device)
    if place.type != "cpu" and not getattr(torch, place.type).is_available():
        raise InputError(f"PyTorch has no {place.type} device here; pass device='cpu'")

    work = _Work(model, optimizer, loss, place)
    with contextlib.ExitStack() as stack:
        kept = Snapshot(model, optimizer)
        stack.callback(kept.restore)
        kept.clear_gradients()
        if device is not None and torch.empty(0, device=place).device != home:
            stack.callback(model.to, home)
            model.to(place)
            optimizer.load_state_dict(optimizer.state_dict())  # which moves its state
        if work.gpu:
            stack.enter_context(work.gpu.current())
        stack.enter_context(seeded(seed, place))
        stack.enter_context(torch.enable_grad())
        model.train()

        sample = work.batch(data[0], torch.arange(batch_size) % count)
        options["flops_per_item"] = forward_flops_per_item(model, sample, batch_size)
        del sample
        if work.gpu:
            work.gpu.reset_peak()
        options["device"] = work.gpu.label if work.gpu else "cpu"
        trainer = _trainer(work, data, lambda: work.validate(*held_out, batch_size))
        with _library.options_for("calibrate-model", options) as chosen:
            return work.run(trainer, chosen)
