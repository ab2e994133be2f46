"""Writes down every operator that runs, and the birth and death of every storage."""

import contextlib
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .calling import tensors_among
from .operators import (
    CONVOLUTIONS,
    Kernel,
    convolutions_of,
    dtype_name,
    fetched_bytes,
    hides_arithmetic,
    kernel_of,
    traffic_of,
)
from .position import Position
from .settings import uses_tf32
from .tape import Op, Storage

aten = torch.ops.aten

# Backward formulas run these in place on fresh zeros, unless something is tracing them.
_SCATTERS = {"index_add", "scatter_add", "scatter", "index_put", "masked_scatter", "put"}
_ZEROS = {"zeros", "new_zeros", "zeros_like"}
# These size their result for every element's loss, and shrink it without freeing any.
_SHRUNK_LOSSES = {"mse_loss", "smooth_l1_loss"}


def _key(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class Recorder(TorchDispatchMode):
    def __init__(self, position: Position, on_gpu: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.position = position
        self.ops: list[Op] = []
        self.residents: list[Storage] = []
        self.live: dict[int, Storage] = {}
        self.uncounted: set[str] = set()
        self.defers_frees = False  # record_stream has marked a storage
        self._on_gpu = on_gpu
        self._watchers: dict[int, Any] = {}
        # A storage that the latest operator would have written into, and where its result is.
        self._reusable: tuple[Storage, int] | None = None

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        try:
            with self.position.following(), self:
                yield
        finally:
            self.stop_watching()

    def stop_watching(self) -> None:
        self._watchers.clear()

    def storage_of(self, tensor: torch.Tensor) -> Storage | None:
        return self.live.get(_key(tensor))

    def _follow(self, tensor: torch.Tensor, name: str, role: str, module: str) -> Storage:
        raw = tensor.untyped_storage()
        key = raw._cdata
        self.live[key] = Storage(name, raw.nbytes(), dtype_name(tensor.dtype), role, module)
        self._watchers[key] = weakref.ref(raw, lambda _: self._free(key))
        return self.live[key]

    def adopt(self, tensor: torch.Tensor, path: str, role: str) -> None:
        """For what is on the device before the step."""
        if tensor.layout == torch.strided and self.storage_of(tensor) is None:
            module, _, name = path.rpartition(".")
            self.residents.append(self._follow(tensor, name, role, module))

    def adopt_model(self, model: torch.nn.Module) -> None:
        for path, parameter in model.named_parameters():
            self.adopt(parameter, path, "weight")
        for path, buffer in model.named_buffers():
            self.adopt(buffer, path, "temporary")

    def _free(self, key: int) -> None:
        storage = self.live.pop(key)
        if self._reusable and self._reusable[0] is storage and self._reusable[1] in self.live:
            result = self._reusable[1]
            self.ops[-1].makes.remove(self.live[result])
            self.live[result], self._reusable = storage, None
        elif self.ops:
            storage.dies = self.ops[-1]

    def _would_write_in_place(self, name: str, arguments: Sequence[Any]) -> bool:
        """PyTorch avoids writing into tensors while a mode watches. If one that it would have
        written into is freed at once, nothing else had it, and the result is that storage."""
        first = arguments[0]
        old = self.storage_of(first) if isinstance(first, torch.Tensor) else None
        if old is None or old.maker is None:
            return False
        node = self.position.node()
        if node is None or self.position.recomputing():
            return name == "add" and self.position.in_linear_layer()  # its bias
        made_here = old.node == node._sequence_nr()
        if name in _SCATTERS:
            return made_here and old.name in _ZEROS
        if (
            name != "add"
            or torch.is_grad_enabled()
            or first._is_view()
            or first.nbytes != old.bytes
        ):
            return False
        # The engine sums gradients from different nodes, or from one that has an input twice.
        edges = [edge for edge in node.next_functions if edge[0] is not None]
        return not made_here or len(set(edges)) < len(edges)

    def _note_bias(self, arguments: Sequence[Any]) -> None:
        """`x @ weight + bias` is an addition of its own."""
        pair = [self.storage_of(each) for each in arguments[:2] if isinstance(each, torch.Tensor)]
        makers = [storage.maker for storage in pair if storage and storage.maker]
        if len(makers) == 1 and any(storage and storage.role == "weight" for storage in pair):
            details = makers[0].kernel.details
            if "biased" in details and not details["biased"]:
                details["biased"] = 1

    def _product_type(self, kind: str, dtype: torch.dtype) -> str:
        tensor_cores = self._on_gpu and kind in ("matmul", "convolution") and dtype == torch.float32
        return "tf32" if tensor_cores and uses_tf32(kind == "convolution") else dtype_name(dtype)

    def _strided(self, operator: Any, values: Any) -> list[torch.Tensor]:
        tensors = tensors_among(values)
        if any(tensor.layout != torch.strided for tensor in tensors):
            self.uncounted.add(f"sparse {operator.overloadpacket}")
        return [tensor for tensor in tensors if tensor.layout == torch.strided]

    def _add_op(self, kernel: Kernel, dtype: torch.dtype, traffic: int) -> Op:
        phase, module = self.position.visit()
        product_type = self._product_type(kernel.kind, dtype)
        self.ops.append(
            Op(kernel, phase, product_type, module, traffic, self.position.recomputing())
        )
        return self.ops[-1]

    def add_cue(self, cue: str, **details: int) -> None:
        """What the host does about the GPU's progress, which decides when blocks are reused."""
        if self._on_gpu and (self.defers_frees or cue == "empty_cache"):
            self._reusable = None
            self._add_op(Kernel("allocate", details={"cue": cue, **details}), torch.float32, 0)

    def _add_results(self, op: Op, name: str, results: Iterable[torch.Tensor]) -> None:
        node = self.position.node()
        role = "temporary" if op.phase == "optimizer" else "activation"
        for tensor in results:
            storage = self._follow(tensor, name, role, op.module)
            storage.maker, storage.node = op, None if node is None else node._sequence_nr()
            op.makes.append(storage)

    def _add_convolutions(self, name: str, arguments: Any, result: Any) -> None:
        for part in convolutions_of(name, arguments, result):
            operand_bytes = sum(map(fetched_bytes, part.operands))
            product = part.results[0]
            op = self._add_op(part.kernel, product.dtype, operand_bytes + product.nbytes)
            self._add_results(op, name, part.results)
            if not self._on_gpu and part.result_copies:
                op.add_scratch("reordered operands", operand_bytes)
                copied = part.result_copies * product.nbytes
                reorder = self._add_op(Kernel("pointwise"), product.dtype, 2 * copied)
                reorder.add_scratch("reordered result", copied)

    def _record(self, operator: Any, arguments: Any, keywords: Any, result: Any) -> None:
        inputs = self._strided(operator, (*arguments, *keywords.values()))
        outputs = self._strided(operator, [result])
        viewed = () if operator is aten.lift_fresh.default else set(map(_key, inputs))
        fresh = {key: t for t in outputs if (key := _key(t)) not in self.live and key not in viewed}
        writes = operator._schema.is_mutable and torch.Tag.inplace_view not in operator.tags
        if operator is aten._local_scalar_dense.default and inputs:
            self.add_cue("synchronize")
        if not fresh and not (writes and inputs):
            return  # a view, or a question

        self._reusable = None
        name = operator.overloadpacket.__name__
        if name in CONVOLUTIONS:
            self._add_convolutions(name, arguments, result)
            return
        if hides_arithmetic(operator):
            self.uncounted.add(str(operator.overloadpacket))
        if name in ("add", "add_"):
            self._note_bias(arguments)
        kernel = kernel_of(operator, arguments)
        written = outputs or self._strided(operator, arguments[:1])
        dtype = (inputs if kernel.dims else written or inputs)[0].dtype
        op = self._add_op(kernel, dtype, traffic_of(name, inputs, written))
        self._add_results(op, name, fresh.values())

        if name in _SHRUNK_LOSSES and not outputs[0].dim():
            op.makes[0].bytes = max(map(fetched_bytes, inputs))
            op.add_scratch("errors", op.makes[0].bytes, role="activation")
        elif len(fresh) == 1 and arguments and self._would_write_in_place(name, arguments):
            old = self.storage_of(arguments[0])
            if old is not None and old.bytes == op.makes[0].bytes:
                self._reusable = (old, next(iter(fresh)))

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        result = operator(*arguments, **keywords)
        if operator.namespace not in ("prim", "profiler"):
            self._record(operator, arguments, keywords, result)
        return result
