"""Changes PyTorch's global settings for a while, and puts them back."""

import contextlib
import random
import sys
from collections.abc import Iterator

import torch


@contextlib.contextmanager
def patched(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def uses_tf32(convolution: bool) -> bool:
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    if hasattr(matmul, "fp32_precision"):
        return bool((cudnn.conv if convolution else matmul).fp32_precision == "tf32")
    return bool((cudnn if convolution else matmul).allow_tf32)


@contextlib.contextmanager
def tf32_set_to(allowed: bool) -> Iterator[None]:
    """PyTorch has old and new switches. Writing an old one sets both, and reading one raises if
    the user has made them disagree; so the new ones are put back last."""
    backends = torch.backends
    cudnn, matmul = backends.cudnn, backends.cuda.matmul
    new = []
    if hasattr(matmul, "fp32_precision"):
        owners = (matmul, cudnn.conv, cudnn.rnn, backends.mkldnn.matmul)
        new = [(owner, owner.fp32_precision) for owner in owners]
    matmul_before, cudnn_before = "highest", True  # their defaults
    with contextlib.suppress(RuntimeError):
        matmul_before = torch.get_float32_matmul_precision()
    with contextlib.suppress(RuntimeError):
        cudnn_before = cudnn.allow_tf32
    try:
        torch.set_float32_matmul_precision("high" if allowed else "highest")
        cudnn.allow_tf32 = allowed
        yield
    finally:
        torch.set_float32_matmul_precision(matmul_before)
        cudnn.allow_tf32 = cudnn_before
        for owner, precision in new:
            if owner.fp32_precision != precision:
                owner.fp32_precision = precision


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds Python's, NumPy's and PyTorch's generators; of the GPUs', only that device's."""
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        random.seed(seed)
        if numpy := sys.modules.get("numpy"):
            undo.callback(numpy.random.set_state, numpy.random.get_state())
            numpy.random.seed(seed % 2**32)
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            api = getattr(torch, device.type)
            undo.callback(api.set_rng_state, api.get_rng_state(device), device)
            api.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield


def has_rnn(model: torch.nn.Module) -> bool:
    return any(isinstance(module, torch.nn.RNNBase) for module in model.modules())


@contextlib.contextmanager
def without_fused_rnns(model: torch.nn.Module) -> Iterator[None]:
    """A fused recurrent layer is one operator, which hides its matmuls and what it saves."""
    with contextlib.ExitStack() as stack:
        if has_rnn(model):
            stack.enter_context(patched(torch.backends.mkldnn, "enabled", False))
            stack.enter_context(patched(torch.backends.cudnn, "enabled", False))
        yield
