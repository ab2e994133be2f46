"""Loads models from their configs, and saves them, without reading or writing weights."""

import functools
import os
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_map_only

from .._errors import InputError
from . import session
from .hollow import facts_of, hollow_tensor
from .patches import patch, undo


def weightless(like: torch.Tensor) -> torch.Tensor:
    with torch.utils._python_dispatch._disable_current_modes():
        whole = getattr(like, "ds_shape", None)  # which ZeRO-3 has cut up as it was built
        like = like if whole is None else torch.empty(whole, dtype=like.dtype, device="meta")
        made = hollow_tensor(like.shape, like.stride(), like.dtype)
    return made if session.current().has_gpu else made.clone()  # where the host is the device


def _refuse_old_loader(*_: Any, **__: Any) -> None:
    raise InputError("loading a model without its weights needs transformers 5.1 or later")


def adapt_transformers(module: ModuleType) -> None:
    """Its own loader runs, on a checkpoint that has whatever the model asks for."""
    if not hasattr(module, "LoadStateDictConfig"):
        patch(module.PreTrainedModel, from_pretrained=_refuse_old_loader)
        return
    undo.enter_context(mock.patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"))
    load, find_type = module.PreTrainedModel._load_pretrained_model, module._get_dtype

    def load_weightless(model: Any, state: Any, files: Any, how: Any, *rest: Any) -> Any:
        if quantizer := how.hf_quantizer:
            if quantizer.quantization_config.quant_method != "bitsandbytes":
                raise InputError(
                    "of quantized models, a dry run loads only bitsandbytes'; 'trainfit plan' "
                    "simulates others"
                )
            quantizer.pre_quantized = False  # the result is the same
        if state is None:
            tied = model.all_tied_weights_keys
            wanted = model.state_dict(keep_vars=True)
            state = {k: weightless(v) for k, v in wanted.items() if k not in tied}
            del wanted  # or the tensors that loading replaces would live on
            object.__setattr__(how, "weight_mapping", [])  # the names are the model's already
        return load(model, state, files, how, *rest)

    def type_of(dtype: Any, files: Any, config: Any, *rest: Any) -> Any:
        if dtype == "auto" and config.dtype is None:
            dtype = config.get_text_config().dtype
            if dtype is None:
                notes = session.current().notes
                notes.assume("The config gives no dtype, so the checkpoint is taken to be fp32.")
                dtype = torch.float32
        return find_type(dtype, files, config, *rest)

    patch(module.PreTrainedModel, _load_pretrained_model=staticmethod(load_weightless))
    patch(module, _get_resolved_checkpoint_files=lambda **_: (None, None), _get_dtype=type_of)


def adapt_diffusers(module: ModuleType) -> None:
    where = ("subfolder", "revision", "cache_dir", "token", "local_files_only")

    def from_config(kind: Any, /, name: str, **keywords: Any) -> Any:
        if keywords.get("quantization_config") or keywords.get("device_map"):
            raise InputError("a dry run cannot load a diffusers model quantized or by a device map")
        config = kind.load_config(name, **{key: keywords[key] for key in where if key in keywords})
        dtype = keywords.get("torch_dtype") or keywords.get("dtype") or torch.float32
        return torch.nn.Module.to(kind.from_config(config), dtype).eval()

    patch(module.ModelMixin, from_pretrained=classmethod(from_config))


def adapt_timm(module: ModuleType) -> None:
    patch(module, load_pretrained=lambda *_, **__: None)


def adapt_safetensors(module: ModuleType) -> None:
    def save_file(tensors: dict[str, torch.Tensor], filename: Any, metadata: Any = None) -> None:
        if any(facts_of(each).unknown or facts_of(each).on_gpu for each in tensors.values()):
            session.current().on_save()
            tensors = {}
        Path(filename).write_bytes(module.save(tensors, metadata))

    patch(module, save_file=save_file)


def adapt_torch() -> None:
    """torch.save keeps the structure and the shapes, with one element behind each."""
    save = torch.save

    @functools.wraps(save)
    def save_without_values(saved: Any, file: Any, *rest: Any, **keywords: Any) -> None:
        session.current().on_save()
        save(tree_map_only(torch.Tensor, _shrunk, _tensors_of(saved)), file, *rest, **keywords)

    patch(torch, save=save_without_values)


def _tensors_of(saved: Any) -> Any:
    return saved.state_dict() if isinstance(saved, torch.nn.Module) else saved


def _shrunk(tensor: torch.Tensor) -> torch.Tensor:
    if not facts_of(tensor).hollow:
        return tensor
    return torch.zeros((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)
