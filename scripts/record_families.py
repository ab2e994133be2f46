#!/usr/bin/env python3
"""record_steps.py for the families beyond the dense decoders: one JSON line for each random job.

    scripts/record_families.py path/to/torch_step.py > tests/data/steps-families.jsonl
    scripts/record_families.py path/to/torch_step.py --seed 9 --each 6 >> the same file

Each model is built as the class that its config stands for, with towers and heads, and is given
text alone, or images if it is a ViT.
"""

import argparse
import contextlib
import json
import random
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import peft
import record_steps
import torch
import transformers
from family_configs import CONFIGS, Settings
from linear_experts import use_linear_experts
from torch.nn.attention import SDPBackend, sdpa_kernel

TARGETS = {
    "deepseek_v2": ["kv_b_proj,o_proj", "kv_a_proj_with_mqa,down_proj"],
    "deepseek_v3": ["kv_b_proj,o_proj", "kv_a_proj_with_mqa,down_proj"],
    "qwen3_5": ["in_proj_qkv,q_proj", "out_proj,v_proj"],
    "qwen3_5_moe": ["in_proj_qkv,q_proj", "out_proj,up_proj"],
    "gemma4": ["all-linear"],  # PEFT refuses the towers' own q_proj
    "nemotron_h": ["in_proj,q_proj", "up_proj"],
    "bert": ["query,value", "dense"],
    "t5": ["q,v", "wo"],
}
ENCODERS = ("bert", "vit", "t5")


def has_experts(config: Settings) -> bool:
    return any("experts" in key for key in config.get("text_config", config))


def random_job(rng: random.Random, config: Settings) -> Settings:
    family = config["model_type"]
    job = record_steps.random_job(rng, family)
    job["loss"] = "standard"
    job["optimizer"] = rng.choice(["adamw", "sgd"])
    job["batch"] = rng.choice([1, 2, 6])
    if job["method"] == "lora":
        targets = rng.choice(TARGETS.get(family, ["q_proj,v_proj", "o_proj"]))
        job["lora_targets"] = rng.choice(["all-linear", targets])
    if job.get("quant") != "4bit" or family in ENCODERS or rng.random() < 0.5:
        job = {k: v for k, v in job.items() if k not in ("quant", "double_quant", "kbit_upcast")}
        job["seq"] = rng.choice([64, 200, 512])
    if has_experts(config):  # fake tensors have a grouped product in bf16 alone
        job["precision"] = "bf16"
    if family in ("mixtral", "qwen3_moe") and "quant" not in job and rng.random() < 0.5:
        job["experts"] = "linear"
        job["precision"] = rng.choice(["bf16", "bf16-mixed"]) if job["autocast"] else "bf16"
    if family == "gpt_oss":
        job["attention"] = "eager"
    if family == "t5" and job["attention"] == "sdpa":
        config["dropout_rate"] = 0.0  # the tracer takes dropout out of the quadratic kernel too
    if family in ENCODERS:
        del job["loss"]
    if family == "vit":
        del job["seq"], job["padded"]
    return job


def feed_encoder(model: Any) -> None:
    """Makes a BERT or a ViT take the tracer's tokens, and return a loss even with no head."""
    forward, config = model.forward, model.config
    name = config.architectures[0]
    inputs: Settings = {}

    def call(input_ids: torch.Tensor, attention_mask: Any = None, **_: Any) -> Any:
        if not inputs:
            per_token = name.endswith(("MaskedLM", "TokenClassification"))
            inputs["labels"] = input_ids if per_token else input_ids[:, 0].clone()
            if config.model_type == "vit":
                size = (len(input_ids), 3, config.image_size, config.image_size)
                inputs["pixel_values"] = torch.empty(size, dtype=model.dtype)
            else:
                inputs.update(input_ids=input_ids, attention_mask=attention_mask)
        if not name.endswith("Model"):
            return forward(**inputs)
        pooled = forward(**{k: v for k, v in inputs.items() if k != "labels"}).pooler_output
        loss = torch.nn.functional.cross_entropy(pooled, inputs["labels"])
        return argparse.Namespace(loss=loss, logits=pooled)

    model.forward = call


class AnyModel:
    """Stands in for AutoModelForCausalLM, which drops some towers and knows no encoder."""

    @staticmethod
    def named_by(config: Any) -> Any:
        auto = transformers.models.auto.modeling_auto
        names = (
            auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES | auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
        )
        return getattr(transformers, (config.architectures or [names[config.model_type]])[0])

    @classmethod
    def from_config(cls, config: Any, **settings: Any) -> Any:
        model = cls.named_by(config)._from_config(config, **settings)
        if config.model_type in ("bert", "vit"):
            feed_encoder(model)
        return model

    @classmethod
    def from_pretrained(cls, folder: str, **settings: Any) -> Any:
        config = transformers.AutoConfig.from_pretrained(folder)
        return cls.named_by(config).from_pretrained(folder, **settings)


def attend_like_cuda() -> None:
    """CUDA's fused kernels refuse a mask whose rows are not contiguous, as T5's are not."""
    sdpa = torch.nn.functional.scaled_dot_product_attention

    def attention(*tensors: torch.Tensor, attn_mask: Any = None, **settings: Any) -> Any:
        strided = attn_mask is not None and attn_mask.stride(-1) != 1
        with sdpa_kernel(SDPBackend.MATH) if strided else contextlib.nullcontext():
            return sdpa(*tensors, attn_mask=attn_mask, **settings)

    torch.nn.functional.scaled_dot_product_attention = attention


def record(tracer: ModuleType, config: Settings, job: Settings, ops: bool) -> Settings:
    lora_config = peft.LoraConfig

    def without_task(**settings: Any) -> Any:
        return lora_config(**settings | {"task_type": None})

    with (
        mock.patch.object(transformers.AutoModelForCausalLM, "from_config", AnyModel.from_config),
        mock.patch.object(
            transformers.AutoModelForCausalLM, "from_pretrained", AnyModel.from_pretrained
        ),
        mock.patch.object(peft, "LoraConfig", without_task),
        use_linear_experts() if job.get("experts") == "linear" else contextlib.nullcontext(),
    ):
        row = record_steps.record(tracer, config, {"seq": 1, "padded": False} | job, ops)
    return row | {"options": job}


def random_cases(seed: int, each: int, families: list[str]) -> Iterator[tuple[Settings, Settings]]:
    for index in range(each):
        for family in families:
            rng = random.Random(f"{seed} {family} {index}")
            config = {"model_type": family} | CONFIGS[family](rng)
            yield config, random_job(rng, config)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trace random small jobs in PyTorch.")
    parser.add_argument("tracer", type=Path, help="the path of torch_step.py")
    parser.add_argument("--seed", type=int, default=8)
    parser.add_argument("--each", type=int, default=10, help="jobs for each family")
    parser.add_argument("--families", nargs="+", choices=CONFIGS, default=list(CONFIGS))
    parser.add_argument("--ops", action="store_true", help="keep each operator and the live bytes")
    args = parser.parse_args()
    tracer = record_steps.load_tracer(args.tracer)
    attend_like_cuda()
    for config, job in random_cases(args.seed, args.each, args.families):
        print(json.dumps(record(tracer, config, job, args.ops), separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
