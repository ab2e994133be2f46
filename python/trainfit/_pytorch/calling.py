"""How users' models and losses are called, whatever the shape of their inputs and outputs."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from .._errors import InputError

Loss = Callable[..., torch.Tensor]


def plain(tree: Any) -> Any:
    """A tokenizer's batch is a mapping that PyTorch does not look into."""
    return dict(tree) if isinstance(tree, Mapping) and not isinstance(tree, dict) else tree


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(plain(tree)) if isinstance(leaf, torch.Tensor)]


def tensors_among(values: Iterable[Any]) -> list[torch.Tensor]:
    """An operator's arguments and results nest only in lists, and pytree is slow."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple) and value and not isinstance(value[0], int):
            found += tensors_among(value)
    return found


def map_tensors(function: Callable[[torch.Tensor], Any], tree: Any) -> Any:
    return tree_map_only(torch.Tensor, function, plain(tree))


def leading_size(tree: Any) -> int | None:
    """The first dimension that all the tensors share, if they do."""
    sizes = {len(tensor) for tensor in tensors_in(tree) if tensor.dim()}
    return sizes.pop() if len(sizes) == 1 else None


def device_of(model: torch.nn.Module, inputs: Any = None) -> torch.device:
    tensors = (*model.parameters(), *model.buffers(), *tensors_in(inputs))
    elsewhere = (tensor.device for tensor in tensors if tensor.device.type != "cpu")
    return next(elsewhere, torch.device("cpu"))


def check_module(model: object) -> None:
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"the model is a {type(model).__name__}; give a torch.nn.Module")


def call_model(model: Callable[..., Any], inputs: Any) -> Any:
    """A tuple or list is the arguments, a mapping the keywords, and anything else one argument."""
    if isinstance(inputs, Mapping):
        return model(**inputs)
    return model(*inputs) if type(inputs) in (tuple, list) else model(inputs)


def _own_loss(outputs: Any) -> Any:
    loss = outputs.get("loss") if isinstance(outputs, Mapping) else getattr(outputs, "loss", None)
    return loss if isinstance(loss, torch.Tensor) else None


def _takes_targets(loss: Loss) -> bool:
    try:
        signature = inspect.signature(loss.forward if isinstance(loss, torch.nn.Module) else loss)
    except ValueError:  # a built-in, such as torch.sum, or F.l1_loss's kernel
        return "loss" in getattr(loss, "__name__", "")
    try:
        signature.bind(None, None)
    except TypeError:
        return False
    return True


def mean_squared_error(outputs: Any, targets: Any) -> torch.Tensor:
    """Summed over the floating-point outputs, which pair up with the targets by key or in order."""
    if isinstance(outputs, Mapping) and isinstance(targets, Mapping):
        outputs, targets = [outputs[key] for key in targets], list(targets.values())
    predicted, wanted = (
        [tensor for tensor in tensors_in(tree) if tensor.is_floating_point()]
        for tree in (outputs, targets)
    )
    if not predicted or len(predicted) != len(wanted):
        raise InputError(
            f"the model gives {len(predicted)} floating-point tensors and the targets have "
            f"{len(wanted)}, so they have no mean squared error; pass loss="
        )
    terms = []
    for output, target in zip(predicted, wanted, strict=True):
        if output.squeeze().shape != target.squeeze().shape:
            raise InputError(
                f"an output is {list(output.shape)} and its target {list(target.shape)}, so they "
                "have no mean squared error; reshape one, or pass loss="
            )
        terms.append(torch.nn.functional.mse_loss(output, target.reshape(output.shape)))
    return sum(terms[1:], terms[0])


class Objective:
    """The user's loss, else the model's own, else mean squared error.

    Targets that are needed and not given are made once, by `stand_in` from the first outputs.
    """

    def __init__(self, loss: Loss | None, stand_in: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self._loss = loss
        self._alone = loss is not None and not _takes_targets(loss)
        self._stand_in = stand_in
        self.made_targets: Any = None

    def __call__(self, outputs: Any, targets: Any) -> torch.Tensor:
        if self._loss is not None and self._alone:
            value = self._loss(outputs)
        elif self._loss is None and targets is None and _own_loss(outputs) is not None:
            value = _own_loss(outputs)
        else:
            if targets is None and self.made_targets is None:
                self.made_targets = map_tensors(self._stand_in, outputs)
            targets = self.made_targets if targets is None else targets
            value = (self._loss or mean_squared_error)(outputs, targets)
        if not isinstance(value, torch.Tensor) or value.numel() != 1:
            shape = list(value.shape) if isinstance(value, torch.Tensor) else type(value).__name__
            raise InputError(f"the loss gave {shape}; it must give a tensor of one number")
        return value


def backward(loss: torch.Tensor) -> None:
    if not loss.requires_grad:
        raise InputError("the loss does not depend on any parameter that requires a gradient")
    loss.backward()


def evaluate_with_least_gradients(run: Callable[[], object]) -> tuple[Callable[[], None], bool]:
    """Calls `run` without gradients, or with them if it differentiates, as forces do.

    Returns a function that does the same, and whether it needs them.
    """
    needed = False

    def again() -> None:
        with torch.set_grad_enabled(needed):
            run()

    try:
        again()
    except RuntimeError as error:
        if "grad" not in str(error):
            raise
        needed = True
        again()
    return again, needed
