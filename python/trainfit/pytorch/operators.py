"""Says what kind of kernel each of PyTorch's operators is, in the terms of a trace."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch

_DTYPES = {
    torch.bool: "bool",
    torch.uint8: "uint8",
    torch.int8: "int8",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.float32: "fp32",
    torch.float64: "fp64",
    torch.complex64: "complex64",
    torch.complex128: "complex128",
}
_OTHERS_BY_SIZE = {1: "fp8", 2: "int16", 4: "int32", 8: "int64"}

# For each product, the position of its left operand; an addend comes before that.
_PRODUCTS = {"mm": 0, "bmm": 0, "_scaled_mm": 0, "_int_mm": 0, "addmm": 1, "baddbmm": 1}
_ATTENTION = {
    "_scaled_dot_product_flash_attention": "flash",
    "_scaled_dot_product_flash_attention_for_cpu": "flash",
    "_scaled_dot_product_cudnn_attention": "flash",
    "_scaled_dot_product_efficient_attention": "efficient",
}
_NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_UNCOUNTED = ("linalg_", "_linalg_", "_fft_", "_cdist", "_trilinear", "addbmm", "_sparse")


@dataclasses.dataclass
class Kernel:
    kind: str
    dims: tuple[int, int, int, int] | None = None  # groups, m, n, k
    details: dict[str, Any] = dataclasses.field(default_factory=dict)


def dtype_name(dtype: torch.dtype) -> str:
    return _DTYPES.get(dtype) or _OTHERS_BY_SIZE[dtype.itemsize]


def fetched_bytes(tensor: torch.Tensor) -> int:
    """An expanded view is larger than the memory behind it."""
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
    return int(math.prod(sizes) * tensor.element_size())


def hides_arithmetic(operator: Any) -> bool:
    """Whether it may do much more work, or hold more memory, than its tensors show."""
    name = operator.overloadpacket.__name__
    if operator.namespace not in ("aten", "prims"):
        return True
    return bool(name.startswith(_UNCOUNTED) and not name.endswith(("norm", "cross")))


def _product(left: torch.Tensor, right: torch.Tensor, biased: bool) -> Kernel:
    dims = (math.prod(left.shape[:-2]), left.shape[-2], right.shape[-1], left.shape[-1])
    return Kernel("matmul", dims, {"biased": int(biased)})


def _convolution(
    x: torch.Tensor, weight: torch.Tensor, y: torch.Tensor, transposed: bool, groups: int
) -> tuple[int, int, int, int]:
    places = y.shape[0] * math.prod((x if transposed else y).shape[2:])
    return groups, places, weight.shape[0] // groups, math.prod(weight.shape[1:])


def _convolution_backward(arguments: Sequence[Any]) -> list[Kernel]:
    gradient, x, weight, *_, transposed, _, groups, wanted = arguments
    groups, places, channels, window = _convolution(x, weight, gradient, transposed, groups)
    both = (groups, places, window, channels), (groups, channels, window, places)
    kernels = [Kernel("convolution", dims) for dims, on in zip(both, wanted, strict=False) if on]
    return kernels or [Kernel("pointwise")]


def _attention(kind: str, operator: Any, arguments: Sequence[Any]) -> Kernel:
    names = (argument.name for argument in operator._schema.arguments)
    given = dict(zip(names, arguments, strict=False))
    query, key = given["query"], given["key"]
    dims = (math.prod(query.shape[:-2]), query.shape[-2], key.shape[-2], query.shape[-1])
    unmasked = 0.5 if given.get("is_causal") else 1
    return Kernel(kind, dims, {"unmasked": unmasked, "grouped": query.shape[-3] != key.shape[-3]})


def kernels_of(operator: Any, arguments: Sequence[Any], result: torch.Tensor | None) -> list[Kernel]:
    """One, but for a convolution's backward, which is two products."""
    name = operator.overloadpacket.__name__
    if name in _PRODUCTS:
        left = _PRODUCTS[name]
        return [_product(arguments[left], arguments[left + 1], biased=name == "addmm")]
    if name == "_grouped_mm":  # every row meets one expert, or every expert its own rows
        return [_product(arguments[0], arguments[1], biased=False)]
    if name in ("convolution", "_convolution") and result is not None:
        x, weight, bias = arguments[:3]
        dims = _convolution(x, weight, result, arguments[6], arguments[8])
        biased = 0 if bias is None else result.numel() / max(1, math.prod(dims[:3]))
        return [Kernel("convolution", dims, {"biased": biased})]
    if name == "convolution_backward":
        return _convolution_backward(arguments)
    if kind := _ATTENTION.get(name.removesuffix("_backward")):
        return [_attention(kind + "_backward" * name.endswith("_backward"), operator, arguments)]
    if name == "_softmax_backward_data":
        return [Kernel("softmax_backward", (1, arguments[0].numel(), 1, 1))]
    if name == "embedding_dense_backward":
        gradient, indices, rows = arguments[:3]
        return [Kernel("embedding_backward", (1, indices.numel(), gradient.shape[-1], rows))]
    return [Kernel("allocate" if name in _NO_KERNEL else "pointwise")]
