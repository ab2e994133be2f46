"""Reads a plan's options off a transformers Trainer that is about to start."""

import tempfile
from pathlib import Path
from typing import Any

import torch

from .._errors import InputError
from .._planning import plan
from .._results import Plan
from .accelerator import accelerator_in_use
from .planning import plan_model

_ROWS_LOOKED_AT = 2000
_PRECISIONS = {torch.bfloat16: "bf16", torch.float16: "fp16"}


def _examples(loader: Any) -> list[Any]:
    """Rows spread over the data, longest first. The loader is not run: that would use it up."""
    data = loader.dataset
    if isinstance(data, torch.utils.data.IterableDataset) or not hasattr(data, "__len__"):
        return []
    rows = (data[i] for i in range(0, len(data), max(1, len(data) // _ROWS_LOOKED_AT)))
    return sorted(rows, key=_length, reverse=True)


def _length(row: Any) -> int:
    return len(row["input_ids"]) if hasattr(row, "keys") and "input_ids" in row else 0


def _largest_batch(loader: Any, size: int) -> Any:
    """The longest row, and the shortest ones, so that any padding shows."""
    with torch.random.fork_rng(devices=[]):
        rows = _examples(loader)
        if not rows:
            return None
        return loader.collate_fn([rows[0]] + [rows[-1]] * (size - 1))


def _precision(arguments: Any, weight_type: torch.dtype) -> dict[str, object]:
    half = "bf16" if arguments.bf16 else "fp16" if arguments.fp16 else None
    if weight_type in _PRECISIONS:
        return {"precision": _PRECISIONS[weight_type], "autocast": half is not None}
    return {"precision": f"{half}-mixed" if half else "fp32"}


def _adapters(model: Any) -> dict[str, object]:
    if not getattr(model, "peft_config", None):
        if all(each.requires_grad for each in model.parameters()):
            return {}
        raise InputError("some of the model's parameters are frozen")
    lora = next(iter(model.peft_config.values()))
    if lora.peft_type != "LORA" or lora.rank_pattern or isinstance(lora.target_modules, str):
        raise InputError("its adapters are not plain LoRA")
    adapted = {
        ".".join(path.split(".")[-2:])
        for path, each in model.named_modules()
        if hasattr(each, "lora_A")
    }
    adapter = next(each for path, each in model.named_parameters() if "lora_" in path)
    return {
        "method": "lora",
        "lora_rank": lora.r,
        "lora_dropout": lora.lora_dropout,
        "lora_targets": sorted(each.removeprefix("model.") for each in adapted),
        "adapter_precision": _PRECISIONS.get(adapter.dtype, "fp32"),
        "dora": lora.use_dora,
        "train_modules": lora.modules_to_save or None,
    }


def _several_gpus(arguments: Any) -> dict[str, object]:
    if arguments.n_gpu > 1:
        raise InputError("DataParallel is not modelled; start the run with torchrun")
    options: dict[str, object] = {"gpus": arguments.world_size}
    if plugin := getattr(arguments, "deepspeed_plugin", None):
        options["sharding"] = f"zero{plugin.zero_stage}" if plugin.zero_stage else "ddp"
        if plugin.offload_optimizer_device == "cpu":
            options["offload"] = "all" if plugin.offload_param_device == "cpu" else "optimizer"
    elif arguments.fsdp:
        options["sharding"] = f"fsdp{arguments.fsdp_config.get('version', 2)}"
    return options


def _place(arguments: Any, model: Any) -> dict[str, object]:
    """The weights are on the device already, and must not count against what is free as well."""
    gpu = accelerator_in_use(arguments.device)
    if gpu and (memory := gpu.memory()):
        return {"device": gpu.label, "held": memory.reserved}
    return {"device": arguments.device, "held": sum(each.nbytes for each in model.parameters())}


def _simulated(arguments: Any, model: Any, batch: Any, options: dict[str, object]) -> Plan:
    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    if not type(base).__name__.endswith(("ForCausalLM", "LMHeadModel")):
        raise InputError(f"{type(base).__name__} is not a causal language model")
    if not batch and not options.get("seq"):
        raise InputError("the data is a stream, so its length is unknown; pass seq=")
    mask = batch.get("attention_mask") if batch else None
    checkpointing = arguments.gradient_checkpointing or base.is_gradient_checkpointing
    reentrant = (arguments.gradient_checkpointing_kwargs or {}).get("use_reentrant")
    liger = getattr(arguments, "use_liger_kernel", False)
    found = {
        "seq": batch["input_ids"].shape[-1] if batch else None,
        "padded": mask is not None and not bool(mask.all()),
        "optimizer": arguments.optim.value,
        "attention": base.config._attn_implementation,
        "checkpointing": bool(checkpointing),
        "reentrant": bool(checkpointing and reentrant),
        "loss": "fused" if liger else None,
        "fused_kernels": "all" if liger else None,
        **_adapters(model),
        **_several_gpus(arguments),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, type(base).__name__)
        base.config.to_json_file(path, use_diff=False)
        return plan(path, **(found | options))


def plan_trainer(
    arguments: Any, steps: int, model: Any, optimizer: Any, loader: Any, chosen: dict[str, object]
) -> Plan:
    """Simulates a language model that trainfit knows, and traces anything else."""
    batch = _largest_batch(loader, arguments.per_device_train_batch_size)
    weights = (each for path, each in model.named_parameters() if "lora_" not in path)
    options = {
        "batch": arguments.per_device_train_batch_size,
        "grad_accum": arguments.gradient_accumulation_steps,
        "steps": steps or None,
        **_precision(arguments, next(each.dtype for each in weights if each.is_floating_point())),
        **({} if "gpu" in chosen else _place(arguments, model)),
        **chosen,
    }
    try:
        return _simulated(arguments, model, batch, options)
    except InputError:
        if not batch or arguments.world_size > 1 or getattr(model, "is_quantized", False):
            raise
    inner = getattr(optimizer, "optimizer", optimizer)  # inside accelerate's wrapper
    return plan_model(model, batch, inner, **options)
