"""Writes down every operator that runs, and the birth and death of every storage."""

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.utils._python_dispatch import TorchDispatchMode

from ..errors import DataDependentError
from .calling import tensors_in
from .operators import dtype_name, fetched_bytes, hides_arithmetic, kernels_of
from .position import Position
from .settings import uses_tf32
from .tape import Op, Storage

aten = torch.ops.aten

# Backward formulas run these in place on fresh zeros, unless something is tracing them.
_SCATTERS = {"index_add", "scatter_add", "scatter", "index_put", "masked_scatter", "put"}
_ZEROS = {"zeros", "new_zeros", "zeros_like"}
# These size their result for every element's loss, and shrink it without freeing any.
_SHRUNK_LOSSES = {"mse_loss", "smooth_l1_loss"}


class Recorder(TorchDispatchMode):
    def __init__(self, model: torch.nn.Module, on_gpu: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.position = Position(model)
        self.ops: list[Op] = []
        self.residents: list[Storage] = []
        self.live: dict[int, Storage] = {}
        self.uncounted: set[str] = set()
        self._model_name = type(model).__name__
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
            self._watchers.clear()

    def storage_of(self, tensor: torch.Tensor) -> Storage | None:
        return self.live.get(tensor.untyped_storage()._cdata)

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

    def resident_like(self, real: torch.Tensor) -> torch.Tensor:
        """For a tensor that is neither the model's nor an input, and that the step uses."""
        tensor = torch.empty(real.shape, dtype=real.dtype, device="cpu")
        if (storage := self.storage_of(tensor)) and storage.maker:
            self.ops.remove(storage.maker)
            storage.name, storage.role, storage.maker = "constant", "temporary", None
            self.residents.append(storage)
        return tensor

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
        if name != "add" or torch.is_grad_enabled() or first._is_view() or first.nbytes != old.bytes:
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

    def _record(self, operator: Any, arguments: Any, keywords: Any, result: Any) -> None:
        outputs = tensors_in(result)
        inputs = tensors_in((arguments, keywords))
        if any(tensor.layout != torch.strided for tensor in (*inputs, *outputs)):
            self.uncounted.add(f"sparse {operator}")
            inputs, outputs = ([t for t in ts if t.layout == torch.strided] for ts in (inputs, outputs))
        known = {tensor.untyped_storage()._cdata for tensor in inputs if operator is not aten.lift_fresh.default}
        fresh = {
            key: tensor
            for tensor in outputs
            if (key := tensor.untyped_storage()._cdata) not in self.live and key not in known
        }
        if not fresh and not (operator._schema.is_mutable and inputs):
            return  # a view, or a question
        if torch.Tag.inplace_view in operator.tags:
            return

        name = operator.overloadpacket.__name__
        phase, module = self.position.visit()
        kernels = kernels_of(operator, arguments, outputs[0] if outputs else None)
        if hides_arithmetic(operator):
            self.uncounted.add(str(operator.overloadpacket))
        if name in ("add", "add_"):
            self._note_bias(arguments)
        written = outputs or tensors_in(arguments[:1])
        read = [] if name.startswith("new_") or name.endswith("_like") else inputs
        if name in ("embedding", "index_select", "index", "gather"):
            read = outputs  # as much of the table as it copies
        traffic = sum(map(fetched_bytes, (*read, *written)))
        typical = (inputs if kernels[0].dims else written or inputs)[0]
        self._reusable = None
        ops = [
            Op(
                kernel,
                phase,
                self._product_type(kernel.kind, typical.dtype),
                module,
                traffic // len(kernels),
                self.position.recomputing(),
            )
            for kernel in kernels
        ]
        self.ops += ops

        node = self.position.node()
        for tensor in fresh.values():
            storage = self._follow(
                tensor, name, "temporary" if phase == "optimizer" else "activation", module
            )
            storage.maker, storage.node = ops[0], None if node is None else node._sequence_nr()
            ops[0].makes.append(storage)
        if name in _SHRUNK_LOSSES and not outputs[0].dim():
            errors = ops[0].makes[0]
            errors.bytes = max(map(fetched_bytes, inputs))
            ops[0].makes.append(Storage("errors", errors.bytes, errors.dtype, "activation", module, dies=ops[0]))
        elif len(fresh) == 1 and arguments and self._would_write_in_place(name, arguments):
            old = self.storage_of(arguments[0])
            if old is not None and old.bytes == ops[0].makes[0].bytes:
                self._reusable = (old, next(iter(fresh)))

    def _needs_data(self, operator: Any) -> DataDependentError:
        module = self.position.module()
        place = "the step, outside any module"
        if self.position.in_module():
            place = f"module '{module}'" if module else f"the forward of {self._model_name}"
        reads_number = operator is aten._local_scalar_dense.default
        error = DataDependentError(
            f"{operator}{' (.item(), or an if on a tensor)' if reads_number else ''} in {place} "
            "depends on a tensor's values, which a trace does not have; "
            + ("leave it out while planning" if reads_number else "pass its result as an input")
            + ", or time real steps with trainfit.calibrate"
        )
        error.operator, error.module = str(operator), module
        return error

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        try:
            result = operator(*arguments, **keywords)
        except (DataDependentOutputException, DynamicOutputShapeException):
            raise self._needs_data(operator) from None
        if operator.namespace not in ("prim", "profiler"):
            self._record(operator, arguments, keywords, result)
        return result
