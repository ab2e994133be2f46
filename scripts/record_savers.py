#!/usr/bin/env python3
"""Trace the memory savers and tasks in PyTorch, for tests/data/savers.jsonl.

    scripts/record_savers.py > tests/data/savers.jsonl

Needs trainfit, torch, transformers and peft. Each job is the libraries' own code, on fake tensors
that behave as on an A100.
"""

import contextlib
import copy
import functools
import json
from typing import Any

import peft
import torch
import transformers

import trainfit

SIZES = {"hidden_size": 256, "intermediate_size": 704, "num_hidden_layers": 3, "head_dim": 64}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}
# Where the peak is in the logits, and where it is in the layers or the optimizer.
SHAPES: list[tuple[dict[str, Any], dict[str, Any]]] = [
    ({"model_type": "llama", "vocab_size": 8000, "tie_word_embeddings": True}, {"seq": 256}),
    ({"model_type": "qwen3", "vocab_size": 500}, {"seq": 32, "checkpointing": True}),
]
LORA = {"method": "lora"}
JOBS: list[dict[str, Any]] = [
    {"optimizer": "adafactor"},
    {"optimizer": "adafactor", "precision": "bf16-mixed"},
    {"optimizer": "muon"},
    {"optimizer": "muon", "precision": "bf16-mixed"},
    {"optimizer-in-backward": True},
    {"frozen-layers": 2},
    {**LORA, "frozen-layers": 1},
    {**LORA, "dora": True},
    {**LORA, "dora": True, "lora-dropout": 0.1, "autocast": False},
    {**LORA, "train-modules": "embed_tokens,lm_head"},
    {**LORA, "train-modules": "lm_head,input_layernorm"},
    {"task": "reward"},
    {**LORA, "task": "reward"},
    {"task": "dpo"},
    {**LORA, "task": "dpo"},
    {"eval-batch": 64},
    {**LORA, "eval-batch": 64, "precision": "bf16-mixed"},
]
BATCH = 2


def build(config: Any, job: dict[str, Any]) -> Any:
    reward = job.get("task") == "reward"
    kind = "AutoModelForSequenceClassification" if reward else "AutoModelForCausalLM"
    dtype = torch.bfloat16 if job["precision"] == "bf16" else torch.float32
    model = getattr(transformers, kind).from_config(config, dtype=dtype)
    if job.get("checkpointing"):
        model.gradient_checkpointing_enable({"use_reentrant": False})
    frozen = job.get("frozen-layers", 0)
    if job.get("method"):
        lora = peft.LoraConfig(
            r=16,
            target_modules=[f"{name}_proj" for name in "q k v o gate up down".split()],  # noqa: SIM905
            layers_to_transform=list(range(frozen, config.num_hidden_layers)),
            lora_dropout=job.get("lora-dropout", 0),
            use_dora=job.get("dora", False),
            modules_to_save=job["train-modules"].split(",") if "train-modules" in job else None,
            task_type="SEQ_CLS" if reward else "CAUSAL_LM",
        )
        return peft.get_peft_model(model, lora)
    for module in (model.model.embed_tokens, *model.model.layers[:frozen]) if frozen else ():
        module.requires_grad_(False)
    if job.get("task") == "dpo":
        model.reference = copy.deepcopy(model).requires_grad_(False)
    return model


class Several(torch.optim.Optimizer):  # type: ignore[misc]
    """Muon with AdamW beside it; or an AdamW for each parameter, which steps inside backward."""

    def __init__(self, model: Any, job: dict[str, Any], trained: list[Any]) -> None:
        super().__init__(trained, {"fused": True})
        inner = {p for p in trained if p.dim() == 2} - {
            model.get_input_embeddings().weight,
            model.get_output_embeddings().weight,
        }
        if job.get("optimizer") == "muon":
            self.parts = [
                torch.optim.Muon([p for p in trained if p in inner]),
                torch.optim.AdamW([p for p in trained if p not in inner], fused=True),
            ]
        else:
            self.parts = [torch.optim.AdamW([p], fused=True) for p in trained]
            for parameter, part in zip(trained, self.parts, strict=True):
                parameter.register_post_accumulate_grad_hook(functools.partial(step_now, part))
        for part in self.parts:
            part.state = self.state

    def step(self) -> None:
        for part in self.parts:
            part.step()


def step_now(optimizer: Any, parameter: Any) -> None:
    optimizer.step()
    parameter.grad = None


def loss_of(model: Any, tokens: Any, task: str) -> Any:
    if task == "reward":
        chosen, rejected = model(input_ids=tokens).logits.chunk(2)
        return -torch.nn.functional.logsigmoid(chosen - rejected).mean()
    outputs = model(input_ids=tokens, labels=tokens)
    if task == "sft":
        return outputs.loss
    adapted = isinstance(model, peft.PeftModel)
    with torch.no_grad(), model.disable_adapter() if adapted else contextlib.nullcontext():
        reference = (model if adapted else model.reference)(input_ids=tokens, labels=tokens)
    return outputs.loss - reference.loss


def step(job: dict[str, Any], model: Any, optimizer: Any, inputs: Any) -> None:
    tokens, _ = inputs
    autocast = functools.partial(torch.autocast, "cuda", torch.bfloat16, job.get("autocast", True))
    with autocast():
        loss = loss_of(model, tokens, job.get("task", "sft"))
    loss.backward()
    del loss
    optimizer.step()
    optimizer.zero_grad()
    if "eval-batch" in job:
        with torch.no_grad(), autocast():
            loss_of(model.eval(), tokens[:1].expand(job["eval-batch"], -1), "sft")
        model.train()


def trace(keys: dict[str, Any], job: dict[str, Any]) -> dict[str, int]:
    config = transformers.AutoConfig.for_model(
        **keys, use_cache=False, num_labels=1, pad_token_id=0
    )
    model = build(config, job)
    optimizer: Any = "adamw"
    if job.get("optimizer") == "adafactor":
        optimizer = functools.partial(
            transformers.Adafactor, lr=1e-3, scale_parameter=False, relative_step=False
        )
    elif job.get("optimizer") or job.get("optimizer-in-backward"):
        optimizer = functools.partial(Several, model, job)
    tokens = torch.zeros(BATCH * (2 if "task" in job else 1), job["seq"], dtype=torch.long)
    inputs = tokens, torch.zeros(1)  # with no first dimension in common, they are traced once
    plan = trainfit.plan_model(model, inputs, optimizer, "a100", step=functools.partial(step, job))
    return {
        "peak_bytes": plan.memory.peak_tensor_bytes,
        "trainable_parameters": plan.model.trainable_parameters,
        "optimizer_bytes": plan.memory.optimizer_bytes,
    }


def main() -> None:
    for family, shape in SHAPES:
        keys = {**family, **SIZES, **HEADS}
        for chosen in JOBS:
            job = {"precision": "bf16", "batch": BATCH, **shape, **chosen}
            options = " ".join(f"{key}={str(value).lower()}" for key, value in job.items())
            print(json.dumps({"config": keys, "options": options, **trace(keys, job)}), flush=True)


if __name__ == "__main__":
    main()
