"""What a command's dry run and a rehearsal share: following PyTorch, step by step."""

import contextlib
import math
import sys
import weakref
from collections.abc import Collection
from typing import Any, cast

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .._pytorch.calling import tensors_in
from .._pytorch.settings import patched
from . import cuda_api, like_cuda, placement
from .follower import Follower
from .inventory import Inventory, take_inventory
from .loaders import Loaders
from .modules import RunPosition
from .notes import Notes
from .patches import patch, undo
from .steps import Steps


class Session:
    """`gpu_types` are the devices that stand for the GPU; with None, PyTorch's own stay."""

    follows_loading = False

    def __init__(self, hardware: dict[str, Any], gpu_types: Collection[str] | None) -> None:
        self.hardware = hardware
        self.has_gpu: bool = hardware["kernels"] != "cpu"
        self.notes = Notes()
        position = RunPosition(lambda inputs: self.steps.on_forward(inputs))
        self.follower = self._make_follower(position)
        self.steps = Steps(self.follower)
        self.loaders = Loaders(self)
        self.inventory = Inventory()
        self.ranks = 1
        self.optimizer_names: dict[str, None] = {}
        self.has_saved = self.streams_data = False
        # What a Trainer says of the run that it was asked for.
        self.skipped_micro_steps = 0
        self.total_steps: int | None = None
        self.waiting_mib = 0

        self._gpu_types = gpu_types
        self._optimizers: list[weakref.ref[Any]] = []
        self._stepping = 0
        self._attention = like_cuda.Attention(hardware["kernels"])
        self.placement = self.follower.placement

    def _make_follower(self, position: RunPosition) -> Follower:
        return Follower(position, self.has_gpu, self.notes)

    def kernel_class(self) -> str:
        attends = self._attention.used or any(op.kernel.kind == "flash" for op in self.follower.ops)
        return self._attention.kernels if attends or not self.has_gpu else "any"

    def on_save(self) -> None:
        self.has_saved = True
        self.follower.position.between_passes = "checkpoint"

    def note_waiting(self, batch: Any) -> None:
        """A Trainer loads the batches of the micro-steps that are skipped here, too."""
        size = sum(each.nbytes for each in tensors_in(batch))
        self.waiting_mib = math.ceil(size * self.skipped_micro_steps / 2**20)

    def count(self, also_trained: Collection[Any] = ()) -> None:
        optimizers = [optimizer for each in self._optimizers if (optimizer := each())]
        self.inventory = take_inventory(self.follower, optimizers, also_trained)

    def _on_update(self, optimizer: Any) -> None:
        """An optimizer has ended its step, and the gradients are still there."""

    def _on_backward(self) -> None:
        self.steps.on_backward_done()

    def before_update(self, *_: Any) -> None:
        self._stepping += 1
        self.steps.open_step().has_updated = True
        self.follower.position.between_passes = "optimizer"

    def after_update(self, optimizer: Any, *_: Any) -> None:
        self._stepping -= 1
        if self._stepping:  # one optimizer wraps another
            return
        self._optimizers = [each for each in self._optimizers if each() is not None]
        if weakref.ref(optimizer) not in self._optimizers:
            self._optimizers.append(weakref.ref(optimizer))
        self.optimizer_names[type(optimizer).__name__] = None
        self._on_update(optimizer)

    def _follow_backward(self) -> None:
        self.placement.follow_autograd()
        run_backward = torch.autograd._engine_run_backward

        def run(*arguments: Any, **keywords: Any) -> Any:
            outermost = keywords["accumulate_grad"] and not self.follower.position.in_module()
            gradients = run_backward(*arguments, **keywords)
            if outermost:
                self._on_backward()
            return gradients

        patch(torch.autograd, _engine_run_backward=run)

    def _follow_resizing(self) -> None:
        storage = torch.UntypedStorage
        real_resize, real_size = storage.resize_, storage.nbytes

        def resize(raw: Any, size: int) -> Any:
            followed = raw._cdata in self.follower.live or hasattr(raw, "kind")
            if not raw.hollow and not followed:
                return real_resize(raw, size)
            raw.shown_bytes, raw.unknown = size, True
            self.follower.resize(raw, size)
            return raw

        def size_of(raw: Any) -> Any:
            return vars(raw).get("shown_bytes", real_size(raw))

        patch(storage, resize_=resize, nbytes=size_of, size=size_of)

    def _run_eagerly(self) -> None:
        def compile_nothing(model: Any = None, *_: Any, **__: Any) -> Any:
            if isinstance(model, torch.nn.Module):
                self.notes.leave_out_compilation()
            return compile_nothing if model is None else model

        def without_gradients(on: bool) -> Any:
            return torch.no_grad() if on else contextlib.nullcontext()

        patch(torch, compile=compile_nothing)
        # Operators reach a mode whole under inference_mode, and autograd's own kernels are skipped.
        patch(torch._C, _InferenceMode=without_gradients)

    def follow(self) -> None:
        """Until `undo` closes."""
        patch(sys.modules[__name__], _current=self)
        patch(placement, gpu_types=self._gpu_types)
        if self._gpu_types is not None:
            cuda_api.stand_in_for_driver(self.hardware, self.follower.used_bytes)
        if self.has_gpu:
            placement.keep_wrappers_on_host()
            like_cuda.use_cuda_kernels(self._attention)
            undo.enter_context(patched(torch.backends.mkldnn, "enabled", False))
        undo.enter_context(self.follower.position.following())
        undo.enter_context(register_optimizer_step_pre_hook(self.before_update))
        undo.enter_context(register_optimizer_step_post_hook(self.after_update))
        self.loaders.follow()
        self._follow_backward()
        self._follow_resizing()
        self._run_eagerly()
        undo.enter_context(self.follower)
        undo.enter_context(self.placement)


_current: Any = None


def current() -> Session:
    return cast(Session, _current)
