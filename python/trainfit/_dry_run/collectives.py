"""Collectives of a fake process group: their cost, and results that touch no hollow memory."""

import functools
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .._pytorch.operators import Kernel
from .cuda_api import Stream, default_stream
from .execution import execute
from .hollow import facts_of

_KINDS = {"gather": "all_gather", "scatter": "reduce_scatter", "reduce": "all_reduce"}


def _is_group(value: Any) -> bool:
    return isinstance(value, torch.ScriptObject) and value._type().name() == "ProcessGroup"


def _group_size(arguments: Any) -> int:
    for each in filter(_is_group, arguments):
        return int(torch.distributed.ProcessGroup.unbox(each).size())
    return int(torch.distributed.get_world_size())


@functools.cache
def _group_without_peers(size: int) -> Any:
    """A rehearsal's groups are real, and their other ranks are not waiting for it."""
    c10d = torch._C._distributed_c10d
    kind, fake = c10d.ProcessGroup.BackendType.CUSTOM, c10d.FakeProcessGroup
    group = c10d.ProcessGroup(c10d.HashStore(), 0, size)
    backend = getattr(fake, "_create_internal", fake)(0, size)
    group._register_backend(torch.device("cpu"), kind, backend)
    group._set_default_backend(kind)
    return group


def _kernel(operator: Any, arguments: Any) -> Kernel | None:
    kind = next((kind for word, kind in _KINDS.items() if word in operator.name()), None)
    if kind is None:
        return None
    beside_compute = Stream.current is not default_stream
    if beside_compute and kind != "all_gather":
        Stream.current.pool = "reduce"
    hidden = beside_compute or torch._C._current_autograd_node() is not None
    return Kernel(kind, (_group_size(arguments), 1, 1, 1), {"overlap": int(hidden)})


def run_collective(
    operator: Any, arguments: Any, keywords: Any, inputs: list[torch.Tensor]
) -> tuple[Kernel | None, Any, Any]:
    """Gives its kernel, the whole tensor that it is about, and its result."""
    whole = max(inputs, key=torch.Tensor.numel, default=None)
    if operator.namespace != "c10d":
        waits = "wait" in operator.name() or "wrap" in operator.name()
        result = inputs[0] if waits else execute(operator, arguments, keywords, inputs)
        return _kernel(operator, arguments), whole, result
    alone = _group_without_peers(_group_size(arguments)).boxed()
    arguments = [alone if _is_group(each) else each for each in arguments]
    if not any(facts_of(each).unknown for each in inputs):
        if "allgather_base" in operator.name():  # NCCL takes any shapes that have the right sizes
            flat = tree_map_only(torch.Tensor, torch.flatten, arguments)
            return (
                _kernel(operator, arguments),
                whole,
                (arguments[0], operator(*flat, **keywords)[1]),
            )
        return _kernel(operator, arguments), whole, operator(*arguments, **keywords)

    originals = {}

    def emptied(tensor: torch.Tensor) -> torch.Tensor:
        facts_of(tensor).unknown = True
        empty = tensor.new_empty(0)
        originals[empty] = tensor
        return empty

    result = operator(*tree_map_only(torch.Tensor, emptied, arguments), **keywords)
    return _kernel(operator, arguments), whole, tree_map_only(torch.Tensor, originals.get, result)
