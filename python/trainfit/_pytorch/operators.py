"""Says what kind of kernel each of PyTorch's operators is, in the terms of a trace."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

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

# For each matmul, the position of its left operand; an addend comes before that.
_PRODUCTS = {
    "mm": 0,
    "bmm": 0,
    "_scaled_mm": 0,
    "_int_mm": 0,
    "_grouped_mm": 0,
    "addmm": 1,
    "baddbmm": 1,
}
CONVOLUTIONS = {"convolution", "_convolution", "convolution_backward"}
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
    if operator.namespace not in ("aten", "prims", "fsdp", "_c10d_functional", "flash_attn"):
        return True
    return bool(name.startswith(_UNCOUNTED) and not name.endswith(("norm", "cross")))


def _product(left: torch.Tensor, right: torch.Tensor, biased: bool) -> Kernel:
    dims = (math.prod(left.shape[:-2]), left.shape[-2], right.shape[-1], left.shape[-1])
    return Kernel("matmul", dims, {"biased": int(biased)})


class Convolution(NamedTuple):
    kernel: Kernel
    operands: tuple[torch.Tensor, torch.Tensor]
    results: list[torch.Tensor]
    # oneDNN, on a CPU, reorders both operands into blocks, and then copies its result back.
    result_copies: int


def convolutions_of(name: str, arguments: Sequence[Any], result: Any) -> list[Convolution]:
    """One forward; and in backward, one for the input's gradient and one for the weight's."""
    backward = name == "convolution_backward"
    y, (x, weight, bias, stride, _, _, transposed, _, groups) = (
        (arguments[0], arguments[1:10]) if backward else (result, arguments[:9])
    )
    places = y.shape[0] * math.prod((x if transposed else y).shape[2:])
    channels, window = weight.shape[0] // groups, math.prod(weight.shape[1:])
    onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    copies = int(onednn and x.dtype != torch.float64 and x.stride(1) != 1)  # not channels-last
    if not backward:
        biased = 0 if bias is None else y.numel() / max(1, groups * places * channels)
        kernel = Kernel("convolution", (groups, places, channels, window), {"biased": biased})
        return [Convolution(kernel, (x, weight), [y], copies)]

    parts = []
    if arguments[10][0]:
        kernel = Kernel("convolution", (groups, places, window, channels))
        parts.append(Convolution(kernel, (y, weight), [result[0]], copies * min(2, max(stride))))
    if arguments[10][1]:
        kernel = Kernel("convolution", (groups, channels, window, places))
        parts.append(Convolution(kernel, (y, x), [result[1]], copies))
    if arguments[10][2]:
        parts.append(Convolution(Kernel("pointwise"), (y, result[2]), [result[2]], 0))
    return parts


def traffic_of(name: str, inputs: list[torch.Tensor], written: list[torch.Tensor]) -> int:
    """Bytes read and written."""
    read = [] if name.startswith("new_") or name.endswith("_like") else inputs
    if name in ("embedding", "index_select", "index", "gather"):
        read = written  # as much of the table as it copies
    return sum(map(fetched_bytes, (*read, *written)))


def _by_name(operator: Any, arguments: Sequence[Any]) -> dict[str, Any]:
    names = (argument.name for argument in operator._schema.arguments)
    return dict(zip(names, arguments, strict=False))


def _attention(kind: str, operator: Any, arguments: Sequence[Any]) -> Kernel:
    given = _by_name(operator, arguments)
    query, key = given["query"], given["key"]
    dims = (math.prod(query.shape[:-2]), query.shape[-2], key.shape[-2], query.shape[-1])
    unmasked = 0.5 if given.get("is_causal") else 1
    return Kernel(kind, dims, {"unmasked": unmasked, "grouped": query.shape[-3] != key.shape[-3]})


def _flash_attn(operator: Any, arguments: Sequence[Any]) -> Kernel:
    """Heads come after tokens. Sequences that `cu_seqlens_q` joins count as equal ones."""
    given = _by_name(operator, arguments)
    (*batch, queries, heads, width), (keys, key_heads) = given["q"].shape, given["k"].shape[-3:-1]
    starts, window = given.get("cu_seqlens_q"), given.get("window_size_left", -1)
    lengths = [queries] if starts is None else starts.diff().tolist()
    side = 0.5 if given["causal"] else 1
    beyond = (max(0, each - window - 1) if window >= 0 else 0 for each in lengths)
    squares = sum(each**2 for each in lengths)
    pairs = side * (squares - sum(each**2 for each in beyond))
    count = max(1, queries**2 // max(1, squares))  # of equal ones
    m, n = -(-queries // count), -(-keys // count)
    details = {"unmasked": min(1, pairs / (count * m**2)) or side, "grouped": heads != key_heads}
    kind = "flash_backward" if "backward" in operator.name() else "flash"
    return Kernel(kind, (math.prod(batch) * count * heads, m, n, width), details)


def kernel_of(operator: Any, arguments: Sequence[Any]) -> Kernel:
    """For any operator but a convolution."""
    name = operator.overloadpacket.__name__
    if operator.namespace == "flash_attn":
        return _flash_attn(operator, arguments)
    if name in _PRODUCTS:
        left = _PRODUCTS[name]
        return _product(arguments[left], arguments[left + 1], biased=name == "addmm")
    if kind := _ATTENTION.get(name.removesuffix("_backward")):
        return _attention(kind + "_backward" * name.endswith("_backward"), operator, arguments)
    if name == "_softmax_backward_data":
        return Kernel("softmax_backward", (1, arguments[0].numel(), 1, 1))
    if name in ("bernoulli", "bernoulli_"):
        return Kernel("random")
    if name == "embedding_dense_backward":
        gradient, indices, rows = arguments[:3]
        return Kernel("embedding_backward", (1, indices.numel(), gradient.shape[-1], rows))
    return Kernel("allocate" if name in _NO_KERNEL else "pointwise")
