"""Builds a model without its weights, and swaps fake tensors into any model for a while."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from .calling import map_tensors, tensors_in
from .settings import patched

aten = torch.ops.aten
_LARGEST_REAL_BYTES = 1 << 16


def _is_gpu(device: object) -> bool:
    return isinstance(device, str | torch.device) and str(device).startswith(("cuda", "xpu", "mps"))


class _StayOnHost(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = dict(keywords or {})
        if function in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return arguments[0]
        if function is torch.Tensor.to:
            arguments = ["cpu" if _is_gpu(a) or type(a) is int else a for a in arguments]
        if _is_gpu(keywords.get("device")) or type(keywords.get("device")) is int:
            keywords["device"] = "cpu"
        return function(*arguments, **keywords)


@contextlib.contextmanager
def gpus_meaning_cpu() -> Iterator[None]:
    """Code that says "cuda" runs on the CPU, where the fake tensors are."""
    start_autocast = torch.autocast.__init__

    def start_on_cpu(
        self: Any, device_type: str, dtype: Any = None, *rest: Any, **more: Any
    ) -> None:
        if _is_gpu(device_type):
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        start_autocast(self, device_type, dtype, *rest, **more)

    with _StayOnHost(), patched(torch.autocast, "__init__", start_on_cpu):
        yield


class _LargeOnMeta(TorchDispatchMode):
    """Small tensors stay real, because constructors read them: schedules, rates, indices."""

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = dict(keywords or {})
        inputs = tensors_in((arguments, keywords))
        takes_device = any(each.name == "device" for each in operator._schema.arguments)
        on_meta = keywords | {"device": torch.device("meta")} if takes_device else keywords
        if any(tensor.is_meta for tensor in inputs):
            arguments, on_meta = map_tensors(lambda t: t.to("meta"), (arguments, on_meta))
            return operator(*arguments, **on_meta)
        if takes_device and not inputs:
            shaped = operator(*arguments, **on_meta)
            if shaped.nbytes > _LARGEST_REAL_BYTES:
                return shaped
        return operator(*arguments, **keywords)


def build_without_weights(build: Callable[[], torch.nn.Module]) -> Any:
    with gpus_meaning_cpu(), _LargeOnMeta():
        return build()


class Fakes(TorchDispatchMode):
    """Gives each real tensor one fake stand-in, also those that the step finds for itself."""

    def __init__(
        self, make_resident: Callable[[torch.Tensor], torch.Tensor], dtype: torch.dtype | None
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self._make_resident = make_resident
        self._dtype = dtype
        self._stand_ins: dict[torch.Tensor, torch.Tensor] = {}
        self.undo = contextlib.ExitStack()

    def like(self, real: torch.Tensor, rows: int | None = None) -> torch.Tensor:
        dtype = self._dtype if self._dtype and real.is_floating_point() else real.dtype
        shape = (rows, *real.shape[1:]) if rows and real.dim() else real.shape
        channels_last = real.dim() == 4 and not real.is_contiguous()
        channels_last = channels_last and real.is_contiguous(memory_format=torch.channels_last)
        layout = torch.channels_last if channels_last else torch.contiguous_format
        fake = torch.empty(shape, dtype=dtype, device="cpu", memory_format=layout)
        if isinstance(real, torch.nn.Parameter):
            return torch.nn.Parameter(fake, real.requires_grad)
        return fake.requires_grad_(real.requires_grad)

    def of(self, real: torch.Tensor) -> torch.Tensor:
        if real not in self._stand_ins:
            self._stand_ins[real] = self.like(real)
        return self._stand_ins[real]

    def swap_into(self, model: torch.nn.Module) -> None:
        """Until `undo` closes, which also takes back whatever the step stored on a module."""
        for module in model.modules():
            for table in (vars(module), module._parameters, module._buffers):
                self.undo.callback(_refill, table, dict(table.items()))
            for table in (module._parameters, module._buffers):
                for name, real in list(table.items()):
                    table[name] = None if real is None else self.of(real)

    def _stand_in(self, tensor: torch.Tensor) -> torch.Tensor:
        if isinstance(tensor, FakeTensor) or (
            tensor.is_cpu and not tensor.dim() and not tensor.requires_grad
        ):
            return tensor
        if tensor not in self._stand_ins:
            self._stand_ins[tensor] = self._make_resident(tensor)
            if tensor.requires_grad and tensor.is_leaf:  # autograd will give it a fake gradient
                self.undo.callback(setattr, tensor, "grad", tensor.grad)
                tensor.grad = None
        return self._stand_ins[tensor]

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if operator.namespace != "prim" and operator is not aten.lift_fresh.default:
            arguments, keywords = map_tensors(self._stand_in, (arguments, keywords))
        return operator(*arguments, **(keywords or {}))


def _refill(table: Any, contents: dict[str, Any]) -> None:
    for name in [name for name, _ in table.items() if name not in contents]:
        del table[name]
    for name, value in contents.items():
        table[name] = value
