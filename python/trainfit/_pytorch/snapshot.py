"""Keeps a model and its optimizer off the GPU, to put them back exactly as they were."""

import copy
from collections.abc import Iterable
from typing import Any

import torch

from .._errors import InputError
from .calling import tensors_in


def _on_host(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to("cpu", copy=True)


class Snapshot:
    """Values go back into the same tensors, so whatever refers to those stays valid."""

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer | None,
        inputs: Iterable[torch.Tensor] = (),
    ) -> None:
        if any(map(torch.nn.parameter.is_lazy, (*model.parameters(), *model.buffers()))):
            raise InputError("the model has lazy modules; call it once first, to give them shapes")
        self._optimizer = optimizer
        self._modules = [(each, each.training, dict(each._buffers)) for each in model.modules()]
        groups = optimizer.param_groups if optimizer else []
        trained = [parameter for group in groups for parameter in group["params"]]
        self._groups = [self._copy_around_tensors(group) for group in groups]
        self._state = {key: self._copy_around_tensors(each) for key, each in self._states().items()}

        # Without an optimizer, only an embedding with max_norm writes to its weight.
        renormed = [each.weight for each in model.modules() if getattr(each, "max_norm", None)]
        written = (*model.buffers(), *renormed, *tensors_in([groups, *self._state.values()]))
        self._values = [
            (tensor, tensor.device, _on_host(tensor)) for tensor in dict.fromkeys(written)
        ]

        # A gradient that stayed on the GPU would count in the peak of the step that replaces it.
        leaves = [t for t in dict.fromkeys((*model.parameters(), *trained, *inputs)) if t.is_leaf]
        self._leaves = [
            (leaf, leaf.requires_grad, None if leaf.grad is None else leaf.grad.cpu())
            for leaf in leaves
        ]

    def _states(self) -> dict[Any, Any]:
        return self._optimizer.state if self._optimizer else {}

    @staticmethod
    def _copy_around_tensors(state: Any) -> Any:
        return copy.deepcopy(state, {id(tensor): tensor for tensor in tensors_in(state)})

    def clear_gradients(self) -> None:
        for leaf, _, _ in self._leaves:
            leaf.grad = None

    def restore(self) -> None:
        self.clear_gradients()
        for module, training, buffers in self._modules:
            module.training = training
            module._buffers.clear()
            module._buffers.update(buffers)
        for tensor, device, value in self._values:
            if tensor.device == device and tensor.shape == value.shape:
                tensor.data.copy_(value)  # past the version counter: the user's graphs stay valid
            else:
                tensor.data = value.to(device)
        for leaf, requires_grad, gradient in self._leaves:
            leaf.requires_grad_(requires_grad)
            leaf.grad = None if gradient is None else gradient.to(leaf.device)
        if self._optimizer:
            self._optimizer.state.clear()
            self._optimizer.state.update(self._state)
            for group, kept in zip(self._optimizer.param_groups, self._groups, strict=True):
                group.clear()
                group.update(kept)
