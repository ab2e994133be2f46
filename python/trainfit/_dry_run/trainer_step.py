"""Rehearses the step and the evaluation of a transformers Trainer that is about to start."""

import contextlib
import math
import sys
from typing import Any, NamedTuple

import torch
import transformers
from accelerate.utils import recursively_apply
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from .._errors import InputError
from .._library import ask, options_for
from .._planning import Trace
from .._pytorch.calling import plain
from .._pytorch.operators import dtype_name
from .._pytorch.tape import trace_text
from .._results import Plan
from . import ranks, writing
from .model_step import make_optimizer
from .patches import patch
from .rehearsal import Rehearsal, borrowing, rehearsing
from .scaling import tapes_beside
from .steps import micro_steps_to_follow
from .trainer_batches import largest_batch, rows_in_a_batch

_GENERATES = "the trainer generates text, whose length depends on the weights"


class Changes(NamedTuple):
    """What is planned in place of the Trainer's own."""

    batch: int | None = None
    seq: int | None = None
    grad_accum: int | None = None
    optimizer: Any = None


def _check(trainer: Any) -> None:
    arguments, accelerator = trainer.args, trainer.accelerator
    if hasattr(arguments, "use_vllm"):
        raise InputError(_GENERATES)
    unfollowed = {
        "Unsloth": "unsloth" in sys.modules,
        "fp8": accelerator.mixed_precision == "fp8",
        "FSDP or DeepSpeed (use `trainfit dry-run`)": trainer.is_fsdp_enabled
        or trainer.is_deepspeed_enabled,
        "parallelism_config": getattr(accelerator, "parallelism_config", None),
        "DataParallel (start the run with torchrun)": arguments.n_gpu > 1,
        "a model on several devices": len({each.device for each in trainer.model.parameters()}) > 1,
    }
    if used := [name for name, is_used in unfollowed.items() if is_used]:
        raise InputError(f"the callback does not follow {' or '.join(used)}")


def _refuse_generating(*_: Any, **__: Any) -> None:
    raise InputError(_GENERATES)


def _wrapped_anew(trainer: Any) -> Any:
    """DDP's buckets are in C++, and belong to the real weights."""
    real = getattr(trainer.model_wrapped, "_orig_mod", trainer.model_wrapped)
    if not isinstance(real, DistributedDataParallel):
        return trainer.model_wrapped
    ranks.reduce_without_peers()
    settings = trainer.accelerator.ddp_handler.to_kwargs()
    trainer.model_wrapped = DistributedDataParallel(real.module, init_sync=False, **settings)
    return trainer.model_wrapped


def _on_device(trainer: Any, batch: Any) -> Any:
    """A copy, also where the device is the CPU."""
    return recursively_apply(lambda each: each.to(trainer.args.device, copy=True), batch)


def _step(trainer: Any, model: Any, batch: Any, micro_steps: int) -> None:
    """Trainer's loop over one optimizer step, without its callbacks and its logs."""
    arguments, accelerator = trainer.args, trainer.accelerator
    loaded = (_on_device(trainer, batch) for _ in range(micro_steps))
    batches, items = trainer.get_batch_samples(loaded, micro_steps, arguments.device)
    trainer.current_gradient_accumulation_steps = micro_steps
    for place, inputs in enumerate(batches, 1):
        accelerator.gradient_state._set_sync_gradients(place == micro_steps)
        with contextlib.nullcontext() if place == micro_steps else accelerator.no_sync(model):
            trainer.training_step(model, inputs, items)
    accelerator.clip_grad_norm_(model.parameters(), arguments.max_grad_norm or math.inf)
    trainer.optimizer.step()
    model.zero_grad()


def _evaluate(trainer: Any, batch: Any, count: int) -> None:
    """All of it but the metrics, for which the predictions are still gathered."""
    keeps_predictions = trainer.compute_metrics is not None
    if keeps_predictions:
        trainer.compute_metrics = lambda *_, **__: {}
    places: Any = range(count)
    loader = DataLoader(places, batch_size=None, collate_fn=lambda _: _on_device(trainer, batch))
    trainer.evaluation_loop(loader, "Evaluation", None if keeps_predictions else True)


def _evaluation_batches(trainer: Any, run: Rehearsal, seq: int | None) -> list[tuple[Any, int]]:
    arguments, data = trainer.args, trainer.eval_dataset
    if (arguments.eval_strategy == "no" and not arguments.eval_on_start) or data is None:
        return []
    if getattr(arguments, "predict_with_generate", False):
        run.notes.leave_out("Generating text in the evaluation.")
        return []
    loaders = [
        trainer.get_eval_dataloader(each) for each in (data if type(data) is dict else [None])
    ]
    return [largest_batch(each, run.notes, None, seq) for each in loaders]


def _note_what_is_not_followed(trainer: Any, run: Rehearsal) -> None:
    for name in ("_inner_training_loop", "_run_epoch"):
        if getattr(type(trainer), name, None) is not getattr(transformers.Trainer, name, None):
            run.notes.leave_out(f"{type(trainer).__name__} has its own {name}, which is not run.")
    if trainer.accelerator.state.dynamo_plugin.backend != "NO":
        run.notes.leave_out_compilation()
    if getattr(trainer, "evaluator", None):
        run.notes.assume("The evaluator is not run, and is taken to need less than a step.")


def _rehearse(trainer: Any, loader: Any, hardware: dict[str, Any], changes: Changes) -> Rehearsal:
    arguments = trainer.args
    accumulation = int(changes.grad_accum or arguments.gradient_accumulation_steps)
    micro_steps = micro_steps_to_follow(accumulation, arguments.world_size)
    with borrowing(hardware, arguments.device) as stand_ins:
        data = [trainer.train_dataset, trainer.eval_dataset]
        stand_ins.swap_into([trainer], [each for each in data if type(each) is not dict])
        run = Rehearsal(hardware, stand_ins)
        run.ranks, run.skipped_micro_steps = arguments.world_size, accumulation - micro_steps
        batch, _ = largest_batch(loader, run.notes, changes.batch, changes.seq)
        run.note_waiting(batch)
        stand_ins.keep_on_host(batch)
        evaluations = _evaluation_batches(trainer, run, changes.seq)
        stand_ins.keep_on_host([plain(each) for each, _ in evaluations])
        _note_what_is_not_followed(trainer, run)

        trainer.callback_handler.callbacks = []
        trainer.log = lambda *_, **__: None
        with rehearsing(run):
            patch(transformers.GenerationMixin, generate=_refuse_generating)
            run.add_model(trainer.model)
            if isinstance(reference := getattr(trainer, "ref_model", None), torch.nn.Module):
                run.add_model(reference)
            if changes.optimizer:
                trainer.optimizer = make_optimizer(changes.optimizer, trainer.model)
            model = _wrapped_anew(trainer)
            run.run_steps(lambda: _step(trainer, model, batch, micro_steps))
            for evaluation in evaluations:
                _evaluate(trainer, *evaluation)
    return run


def _precision(trainer: Any) -> dict[str, Any]:
    floats = [each for each in trainer.model.parameters() if each.is_floating_point()]
    weights = dtype_name(max(floats, key=torch.Tensor.numel).dtype)
    half = trainer.accelerator.mixed_precision  # which `accelerate launch` can set too
    if weights != "fp32":
        return {"precision": weights, "autocast": half != "no"}
    return {"precision": "fp32" if half == "no" else f"{half}-mixed"}


def plan_trainer(trainer: Any, loader: Any, options: dict[str, Any]) -> Plan:
    """If the batch is too large, others are rehearsed too, to find one that is not."""
    _check(trainer)
    changes = Changes(*(options.pop(key, None) for key in Changes._fields))
    with options_for("plan", options) as resolved:
        hardware = ask("hardware", resolved).data

    def rehearse_at(rows: int | None) -> Rehearsal:
        return _rehearse(trainer, loader, hardware, changes._replace(batch=rows))

    rows = changes.batch or rows_in_a_batch(loader)
    run = rehearse_at(rows)
    tapes = [writing.tape_of(run, rows)]
    settings = writing.settings_of(run) | _precision(trainer)
    if settings["seq"] and run.steps.done[-1].batch < rows:  # the rows were joined
        settings["seq"] = math.ceil(settings["seq"] * run.steps.done[-1].batch / rows)
    header = writing.header_of(run, tapes[0], " of the Trainer's own code", settings)
    plan = Trace(trace_text(header, tapes)).plan(**options)
    if plan.fit.verdict not in ("tight", "does_not_fit"):
        return plan
    header["warnings"] = []
    tapes += tapes_beside(rows, rehearse_at, header["warnings"])
    return Trace(trace_text(header, tapes)).plan(**options)
