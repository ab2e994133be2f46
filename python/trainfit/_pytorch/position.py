"""Where in the step an operator runs: its phase, and its module."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook


class Position:
    def __init__(self, *models: torch.nn.Module) -> None:
        self._paths: weakref.WeakKeyDictionary[torch.nn.Module, str] = weakref.WeakKeyDictionary()
        for model in models:
            self.add_model(model)
        self._calls: list[torch.nn.Module] = []
        self._called_from_backward = False
        self._module_of_node: dict[int, str] = {}
        self.between_passes = "forward"  # the phase of what is in no module and no backward pass

    def add_model(self, model: torch.nn.Module) -> None:
        self._paths.update((module, path) for path, module in model.named_modules())

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Global hooks, because scripted modules take none of their own."""
        with (
            register_module_forward_pre_hook(self._enter),
            register_module_forward_hook(self._leave, always_call=True),
        ):
            yield

    def _enter(self, module: torch.nn.Module, *_: Any) -> None:
        if module not in self._paths:
            return
        if not self._calls:
            self._called_from_backward = self.node() is not None
            if not self._called_from_backward:
                self.between_passes = "forward"
        self._calls.append(module)

    def _leave(self, module: torch.nn.Module, *_: Any) -> None:
        if self._calls and self._calls[-1] is module:
            self._calls.pop()

    @staticmethod
    def node() -> Any:
        return torch._C._current_autograd_node()

    def recomputing(self) -> bool:
        return bool(self._calls) and self._called_from_backward

    def in_linear_layer(self) -> bool:
        return bool(self._calls) and isinstance(self._calls[-1], torch.nn.Linear)

    def module(self) -> str:
        node = self.node()
        if node is not None and not self.recomputing():
            return self._module_of_node.get(node._sequence_nr(), "")
        return self._paths[self._calls[-1]] if self._calls else ""

    def in_module(self) -> bool:
        return bool(self._calls) or self.node() is not None

    def visit(self) -> tuple[str, str]:
        """The phase and module of the operator that runs now, whose node is the latest."""
        module = self.module()
        self._module_of_node.setdefault(torch.autograd._get_sequence_nr() - 1, module)
        if self._calls and not self._called_from_backward:
            return "forward", module  # also where the model differentiates, as for forces
        if self.node() is None:
            return self.between_passes, module
        self.between_passes = "optimizer"
        return "backward", module
