"""A dry run of a few steps inside the user's own process, which it leaves as it was."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch._dynamo  # now, or it would take the stand-ins of torch.cuda for the real ones
from torch.utils._pytree import tree_map_only

from .._errors import InputError
from .._pytorch.calling import tensors_among
from .._pytorch.settings import patched, seeded, without_fused_rnns
from . import adapters, placement, services, session
from .follower import Follower
from .hollow import facts_of
from .modules import RunPosition
from .notes import Notes
from .patches import patch, undo
from .session import Session
from .stand_ins import StandIns

_ACCELERATORS = {"cuda", "xpu", "mps"}
_FROZEN_BY_PYTHON = 1000  # objects, at most
_STEPS = 2  # state appears in the first, and the second is the one that repeats


class _Borrower(Follower):
    """Tensors that were there before have stand-ins, and count from the start if they are used."""

    def __init__(self, position: RunPosition, on_gpu: bool, notes: Notes, given: StandIns) -> None:
        super().__init__(position, on_gpu, notes)
        self._stand_ins = given

    def count_from_start(self, tensor: torch.Tensor, name: str = "constant") -> None:
        if (
            tensor.layout == torch.strided
            and self.is_on_device(tensor)
            and not self.storage_of(tensor)
        ):
            module, _, name = name.rpartition(".")
            self.ops[0].makes.append(self._follow(tensor, name, "temporary", module))

    def _run(self, operator: Any, arguments: Any, keywords: Any, inputs: list[torch.Tensor]) -> Any:
        token = self._stand_ins.token
        if operator is not torch.ops.aten.lift_fresh.default:
            if any(facts_of(each).rehearsal is not token for each in inputs):
                arguments, keywords = tree_map_only(
                    torch.Tensor, self._stand_ins.of, (arguments, keywords)
                )
                inputs = tensors_among((*arguments, *keywords.values()))
            for tensor in inputs:
                self.count_from_start(tensor)
        result = super()._run(operator, arguments, keywords, inputs)
        for tensor in tensors_among([result]):
            if tensor.layout == torch.strided:
                facts_of(tensor).rehearsal = token
        return result


class Rehearsal(Session):
    follower: _Borrower

    def __init__(self, hardware: dict[str, Any], stand_ins: StandIns) -> None:
        self.stand_ins = stand_ins
        super().__init__(hardware, stand_ins.gpu_types)
        self._models: list[torch.nn.Module] = []
        self._has_updated = False

    def _make_follower(self, position: RunPosition) -> Follower:
        return _Borrower(position, self.has_gpu, self.notes, self.stand_ins)

    def add_model(self, model: torch.nn.Module) -> None:
        """The first is the one that is trained."""
        self._models.append(model)
        undo.enter_context(without_fused_rnns(model))
        if any(hasattr(each, "_orig_mod") or each._compiled_call_impl for each in model.modules()):
            self.notes.leave_out_compilation()
        self.follower.position.meet(model)
        for path, tensor in (*model.named_parameters(), *model.named_buffers()):
            self.follower.count_from_start(tensor, path)

    def _on_update(self, optimizer: Any) -> None:
        if self.follower.position.node() is None:
            self.count()
            self._has_updated = True

    def _on_backward(self) -> None:
        super()._on_backward()
        if not self._has_updated:  # there may be no optimizer
            self.count(list(self._models[0].parameters()))

    def run_steps(self, step: Callable[[], object]) -> None:
        for tensor in self.stand_ins.of_device_tensors:
            self.follower.count_from_start(tensor)
        self.count(list(self._models[0].parameters()))
        for _ in range(_STEPS):
            self.steps.open_step()
            self.follower.position.between_passes = "forward"
            step()
            gc.collect()
            self.steps.on_step_done()


def _made_with(token: object, things: list[Any]) -> list[torch.Tensor]:
    plain = (each for each in things if type(each) in (torch.Tensor, torch.nn.Parameter))
    return [t for t in plain if torch._C._has_storage(t) and facts_of(t).rehearsal is token]


def _clear_away(token: object) -> None:
    """What was stored out of reach. A hollow tensor must fail when used, and not read as zeros."""
    everything = gc.get_objects()
    for cache in (each for each in everything if type(each) is functools._lru_cache_wrapper):
        held = gc.get_referents(cache)
        for _ in range(2):  # through its table, and through a tuple of results
            held += gc.get_referents(*(each for each in held if type(each) in (dict, tuple)))
        if _made_with(token, held):
            cache.cache_clear()
    for stray in _made_with(token, everything):
        if facts_of(stray).unknown:
            torch._C._swap_tensor_impl(stray, torch.empty_like(stray, device="meta"))


@contextlib.contextmanager
def borrowing(
    hardware: dict[str, Any], device: torch.device, float_type: torch.dtype | None = None
) -> Iterator[StandIns]:
    """Where the user's `device` is the CPU, that stands for the GPU too."""
    if session.current():
        raise InputError("a dry run is following this process already")
    gpu_types = () if hardware["kernels"] == "cpu" else {*_ACCELERATORS, device.type}
    stand_ins = StandIns(gpu_types, float_type)
    with contextlib.ExitStack() as stack:
        stack.enter_context(seeded(0, torch.device("cpu")))
        stack.callback(_clear_away, stand_ins.token)
        yield stack.enter_context(stand_ins)


@contextlib.contextmanager
def rehearsing(run: Rehearsal) -> Iterator[None]:
    with undo:
        undo.enter_context(torch.enable_grad())
        undo.enter_context(patched(torch._dynamo.config, "disable", True))
        if gc.isenabled():  # so that cycles die at the same place at every batch
            undo.callback(gc.enable)
            gc.disable()
        if gc.get_freeze_count() < _FROZEN_BY_PYTHON:  # or it is the user's to undo
            undo.callback(gc.unfreeze)
            gc.freeze()  # so that collections pass over all that is there already
        patch(placement, any_index=True)
        services.silence_trackers()
        run.follow()
        adapters.install(adapters.OF_LOADERS | adapters.OF_KERNELS)
        undo.callback(run.follower.stop_watching)
        yield
