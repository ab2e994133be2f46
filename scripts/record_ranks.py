#!/usr/bin/env python3
"""Record what one rank of DDP and FSDP really allocates, for tests/data/ranks.jsonl.

    scripts/record_ranks.py > tests/data/ranks.jsonl

Needs torch, transformers and peft. Each job runs on real CPU tensors as the first of several ranks,
over PyTorch's fake process group, and the peak is read from the allocator's own events.
"""

import contextlib
import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "bench"))

import peft
import torch
import transformers
from real_step import allocator_peak
from torch.distributed import fsdp
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, parallel
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils.checkpoint import checkpoint

# Peaks in the layers' weights and gradients; in the head, which is cut evenly, since the CPU alone
# copies tensors to pad them; and in activations.
CONFIGS: list[dict[str, Any]] = [
    {"hidden_size": 512, "intermediate_size": 1536, "num_hidden_layers": 4, "vocab_size": 1000},
    {"hidden_size": 256, "intermediate_size": 720, "num_hidden_layers": 3, "vocab_size": 9024},
    {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 12, "vocab_size": 48},
]
JOBS: list[dict[str, Any]] = [
    {"sharding": "ddp", "gpus": 2},
    {"sharding": "ddp", "gpus": 4, "grad-accum": 2, "optimizer": "adamw-foreach"},
    {"sharding": "ddp", "gpus": 2, "method": "lora", "checkpointing": True},
    *(
        {"sharding": sharding, **job}
        for sharding in ("fsdp2", "fsdp1")
        for job in (
            {"gpus": 2},
            {"gpus": 8, "checkpointing": True},
            {"gpus": 3, "grad-accum": 2, "checkpointing": True},
            {"gpus": 4, "precision": "bf16-mixed", "checkpointing": True},
            {"gpus": 16, "precision": "bf16-mixed", "optimizer": "adamw-foreach"},
            {"gpus": 4, "method": "lora", "checkpointing": True},
        )
    ),
    {"sharding": "fsdp2", "gpus": 1},
    {"sharding": "ddp", "gpus": 2, "tensor-parallel": 2},
    {"sharding": "fsdp1", "gpus": 2, "method": "lora", "checkpointing": True, "loss": "sliced"},
    {"sharding": "fsdp2", "gpus": 8, "method": "lora"},
]
SEQ, TOKENS_BY_WIDTH = 64, 1 << 16


class CheckpointedOutside(torch.nn.Module):  # type: ignore[misc]
    """As transformers had it up to 4.48: reentrant, and around FSDP's wrapper of the layer."""

    def __init__(self, layer: torch.nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, hidden: torch.Tensor, **others: Any) -> Any:
        return checkpoint(functools.partial(self.layer, **others), hidden, use_reentrant=True)


def sliced_loss(logits: torch.Tensor, labels: torch.Tensor, **_: Any) -> Any:
    shifted = logits[:, :-1].contiguous()
    return torch.nn.functional.cross_entropy(shifted.flatten(0, 1), labels[:, 1:].flatten())


def split_layers(model: Any, ranks: int) -> Any:
    styles = {f"self_attn.{name}_proj": parallel.ColwiseParallel() for name in "qkv"}
    styles |= {f"mlp.{name}_proj": parallel.ColwiseParallel() for name in ("gate", "up")}
    styles |= dict.fromkeys(("self_attn.o_proj", "mlp.down_proj"), parallel.RowwiseParallel())
    plan = {f"model.layers.*.{name}": style for name, style in styles.items()}
    plan["lm_head"] = parallel.ColwiseParallel(output_layouts=Replicate())
    return parallel.parallelize_module(model, init_device_mesh("cpu", (ranks,)), plan)


def shard(model: Any, job: dict[str, Any]) -> Any:
    if "tensor-parallel" in job:
        return split_layers(model, job["gpus"])
    half = torch.bfloat16 if job["precision"] == "bf16-mixed" else None
    layer_type = transformers.models.llama.modeling_llama.LlamaDecoderLayer
    if job["sharding"] == "ddp":
        wrapped = torch.nn.parallel.DistributedDataParallel(model)
        wrapped.register_comm_hook(None, noop_hook)  # the fake group gives no result to wait for
        return wrapped
    if job["sharding"] == "fsdp1":
        return fsdp.FullyShardedDataParallel(
            model,
            auto_wrap_policy=peft.utils.other.fsdp_auto_wrap_policy(model)
            if job.get("method")
            else fsdp.wrap.ModuleWrapPolicy({layer_type}),
            mixed_precision=fsdp.MixedPrecision(half, half),
            device_id=torch.device("cpu"),
        )
    settings = {
        "mesh": init_device_mesh("cpu", (job["gpus"],)),
        "mp_policy": fsdp.MixedPrecisionPolicy(half, half),
    }
    for layer in [each for each in model.modules() if isinstance(each, layer_type)]:
        fsdp.fully_shard(layer, **settings)
    return fsdp.fully_shard(model, **settings)


def prepare(config: Any, job: dict[str, Any]) -> Callable[[], None]:
    model = transformers.LlamaForCausalLM(config)
    if job.get("loss"):
        model.loss_function = sliced_loss
        model.model.layers = torch.nn.ModuleList(map(CheckpointedOutside, model.model.layers))
        model.enable_input_require_grads()
    elif job.get("checkpointing"):
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if job.get("method"):
        model = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear"))
    model = shard(model, job)
    how = "foreach" if job.get("optimizer") else "fused"
    trained = [p for p in model.parameters() if p.requires_grad]
    groups = [[p for p in trained if isinstance(p, DTensor) == split] for split in (False, True)]
    optimizer = torch.optim.AdamW([{"params": each} for each in groups if each], **{how: True})
    tokens = torch.zeros(job["batch"], SEQ, dtype=torch.long)

    def step() -> None:
        for left in reversed(range(job.get("grad-accum", 1))):
            with model.no_sync() if left and job["sharding"] == "ddp" else contextlib.nullcontext():
                model(input_ids=tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def main() -> None:
    for sizes in CONFIGS:
        keys = {"model_type": "llama", "num_attention_heads": 4, **sizes}
        batch = TOKENS_BY_WIDTH // sizes["hidden_size"] // SEQ
        for chosen in JOBS:
            job = {"precision": "fp32", "autocast": False, "batch": batch, "seq": SEQ, **chosen}
            torch.distributed.init_process_group(
                "fake", store=FakeStore(), rank=0, world_size=job["gpus"]
            )
            config = transformers.AutoConfig.for_model(**keys)
            peak = allocator_peak(functools.partial(prepare, config, job), from_second_step=True)
            torch.distributed.destroy_process_group()
            options = " ".join(f"{key}={str(value).lower()}" for key, value in job.items())
            print(json.dumps({"config": keys, "options": options, "peak_bytes": peak}), flush=True)


if __name__ == "__main__":
    main()
