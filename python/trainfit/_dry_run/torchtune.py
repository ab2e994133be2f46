"""torchtune reads a checkpoint before it builds the model, so here it is filled in on loading."""

from types import ModuleType
from typing import Any

import torch

from . import session
from .checkpoints import weightless
from .patches import patch

_CHECKPOINTERS = ("FullModelTorchTune", "FullModelHF", "FullModelMeta")
_OF_ADAPTERS = ("lora", "magnitude")


class _Checkpoint(dict[str, torch.Tensor]):
    pass


def _filled(model: torch.nn.Module, state: Any) -> Any:
    if isinstance(state, _Checkpoint):
        for path, tensor in model.state_dict().items():
            if not any(word in path for word in _OF_ADAPTERS):
                state[path] = weightless(tensor)
    return state


def adapt_checkpointers(module: ModuleType) -> None:
    load = torch.nn.Module.load_state_dict
    patch(
        torch.nn.Module,
        load_state_dict=lambda model, state_dict, *rest, **more: load(
            model, _filled(model, state_dict), *rest, **more
        ),
    )
    patch(module, get_model_checkpoint_path=lambda **_: [None])
    for name in _CHECKPOINTERS:
        patch(
            getattr(module, f"{name}Checkpointer"),
            load_checkpoint=lambda *_, **__: {"model": _Checkpoint()},
            save_checkpoint=lambda *_, **__: session.current().on_save(),
        )


def adapt_sharded_loading(module: ModuleType) -> None:
    load = module.load_from_full_model_state_dict

    def load_filled(model: Any, full_sd: Any, *rest: Any, **more: Any) -> Any:
        return load(model, _filled(model, full_sd), *rest, **more)

    patch(module, load_from_full_model_state_dict=load_filled)


def adapt_flex_attention(module: ModuleType) -> None:
    """Its kernel is compiled, and saves what FlashAttention does."""
    if not module._SUPPORTS_FLEX_ATTENTION:
        return

    def empty_mask(*_: Any, **__: Any) -> Any:
        session.current().notes.assume("Flex attention takes the memory of causal flash attention.")
        mask = object.__new__(module.BlockMask)
        mask.to = lambda *_, **__: mask
        return mask

    def attend(query: Any, key: Any, value: Any, block_mask: Any) -> Any:
        return torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)

    patch(module, create_block_causal_mask_flex=empty_mask, compile_friendly_flex_attention=attend)
