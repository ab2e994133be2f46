"""Rehearses the step that `plan_model` is given, at one batch."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from .._errors import InputError
from .._pytorch import calling
from .rehearsal import Rehearsal, borrowing, rehearsing
from .steps import micro_steps_to_follow

Step = Callable[[torch.nn.Module, Any, Any], object]
HOST = torch.device("cpu")

_NAMED_OPTIMIZERS: dict[str, Callable[[Any], torch.optim.Optimizer]] = {
    "adamw": lambda trained: torch.optim.AdamW(trained, fused=True),
    "adamw-foreach": lambda trained: torch.optim.AdamW(trained, foreach=True),
    "sgd": lambda trained: torch.optim.SGD(trained, momentum=0.9, foreach=True),
}


def make_optimizer(choice: Any, model: torch.nn.Module) -> Any:
    trained = [each for each in model.parameters() if each.requires_grad]
    if choice is None:
        return None
    if not trained:
        raise InputError("the model has no parameter that requires a gradient")
    if isinstance(choice, torch.optim.Optimizer):
        return choice
    if callable(choice):
        return choice(trained)
    if choice not in _NAMED_OPTIMIZERS:
        raise InputError(
            f"optimizer {choice!r} cannot be traced; use {', '.join(_NAMED_OPTIMIZERS)}, or pass "
            "a function of the parameters that makes one"
        )
    return _NAMED_OPTIMIZERS[choice](trained)


@dataclasses.dataclass
class Job:
    model: torch.nn.Module
    optimizer: Any
    step: Step | None
    loss: calling.Loss | None
    hardware: dict[str, Any]
    weight_type: torch.dtype | None
    autocast_type: torch.dtype | None
    grad_accum: int
    keep_outputs: bool


def _usual_step(job: Job, optimizer: Any, objective: calling.Objective, data: Any) -> None:
    (inputs, targets), half = data, job.autocast_type
    for _ in range(micro_steps_to_follow(job.grad_accum, 1)):
        with torch.autocast("cpu", half) if half else contextlib.nullcontext():
            outputs = calling.call_model(job.model, inputs)
            value = objective(outputs, targets)
        if not job.keep_outputs:
            outputs = None
        calling.backward(value)
        del value, outputs
    if optimizer is not None:
        optimizer.step()
    job.model.zero_grad(set_to_none=True)


def _padded(inputs: Any, run: Rehearsal) -> Any:
    """One batch with padding takes a dense mask, so it is the one to plan for."""
    mask = inputs.get("attention_mask") if isinstance(inputs, dict) else None
    if not isinstance(mask, torch.Tensor) or mask.is_meta or mask.dim() != 2 or not mask[0].all():
        return inputs
    run.notes.assume("There is an attention_mask, so batches are taken to be padded.")
    padded = mask.clone()
    padded[0, -1] = 0
    return inputs | {"attention_mask": padded}


def rehearse(job: Job, data: Any, rows: int | None) -> Rehearsal:
    """`data` is real inputs and targets, whose first dimension becomes `rows` if that is given."""
    with borrowing(job.hardware, HOST, job.weight_type) as stand_ins:
        stand_ins.swap_into([job.model, job.optimizer, job.step, job.loss])
        run = Rehearsal(job.hardware, stand_ins)
        data = _padded(data[0], run), data[1]
        examples = {each: stand_ins.of_example(each, rows) for each in calling.tensors_in(data)}
        data = calling.map_tensors(examples.__getitem__, data)
        objective = calling.Objective(job.loss, torch.zeros_like)
        with rehearsing(run):
            run.add_model(job.model.train())
            for tensor in examples.values():
                run.follower.count_from_start(tensor, "input")
            optimizer = make_optimizer(job.optimizer, job.model)
            run.skipped_micro_steps = job.grad_accum - micro_steps_to_follow(job.grad_accum, 1)
            if own_step := job.step:
                run.run_steps(lambda: own_step(job.model, optimizer, data[0]))
            else:
                run.run_steps(lambda: _usual_step(job, optimizer, objective, data))
    if not run.follower.position.forwards and not run.steps.backward_passes:
        raise InputError("the step ran no operator; it must call the model on its inputs")
    if objective.made_targets is not None:
        loss = "The targets are" if job.loss else "The loss is mean squared error, on targets"
        run.notes.assume(f"{loss} shaped like the outputs.")
    return run
