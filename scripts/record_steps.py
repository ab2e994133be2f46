#!/usr/bin/env python3
"""Trace random small models and jobs in PyTorch, and print one JSON line for each.

    scripts/record_steps.py path/to/torch_step.py --seed 8 --count 300 > tests/data/steps.jsonl

Needs torch, transformers, peft and bitsandbytes, and no GPU. The tracing is torch_step.py's; this
adds padded batches, quantized weights and bitsandbytes' optimizer to what that script covers.
"""

import argparse
import contextlib
import importlib
import io
import json
import random
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import bitsandbytes
import peft
import torch
import transformers

Settings = dict[str, Any]
FAMILIES = "llama mistral qwen2 qwen3 gemma2 gemma3_text phi3 olmo2 granite gpt2".split()  # noqa: SIM905
TARGETS = {
    "gpt2": ["c_attn", "c_proj", "mlp.c_fc,lm_head", "wte,c_attn"],
    "phi3": ["qkv_proj", "o_proj,down_proj", "gate_up_proj,lm_head"],
}
LLAMA_TARGETS = ["q_proj,v_proj", "k_proj", "down_proj,lm_head", "embed_tokens,o_proj", "up_proj"]
CODE_BOOK_BYTES = 256 * 4
PINNED = [
    "parameters",
    "trainable",
    "weight_bytes",
    "gradient_bytes",
    "optimizer_bytes",
    "saved_bytes",
    "peak_bytes",
    "matmul_flops",
]


def random_config(rng: random.Random, family: str) -> Settings:
    heads = rng.choice([4, 8])
    config: Settings = {
        "model_type": family,
        "vocab_size": rng.choice([320, 1000, 6000]),
        "tie_word_embeddings": rng.random() < 0.5,
        "pad_token_id": 0,
    }
    if family == "gpt2":
        return config | {"n_embd": heads * 64, "n_head": heads, "n_layer": rng.choice([2, 3])}
    config |= {
        "hidden_size": heads * 64,
        "intermediate_size": rng.choice([384, 1408, 2048]),
        "num_hidden_layers": rng.choice([2, 3]),
        "num_attention_heads": heads,
        "num_key_value_heads": rng.choice([1, 2, heads]),
        "attention_dropout": rng.choice([0, 0, 0, 0.1]),
    }
    if family in ("qwen3", "gemma2", "gemma3_text"):
        config["head_dim"] = rng.choice([32, 128])
    if family in ("mistral", "phi3", "gemma2", "gemma3_text", "qwen2"):
        config["sliding_window"] = rng.choice([128, 4096])
    extras: dict[str, list[Settings]] = {
        "llama": [{"attention_bias": True, "mlp_bias": True}, {"hidden_act": "relu"}],
        "qwen2": [{"use_sliding_window": True, "max_window_layers": 1}],
        "gemma3_text": [{"sliding_window_pattern": 2}],
        "phi3": [{"partial_rotary_factor": 0.75}, {"resid_pdrop": 0.1}],
    }
    return config | rng.choice([{}, *extras.get(family, [])])


def random_job(rng: random.Random, family: str) -> Settings:
    job: Settings = {
        "method": rng.choice(["full", "lora", "lora"]),
        "batch": rng.choice([1, 2, 3]),
        "seq": rng.choice([40, 200, 512]),
        "precision": rng.choice(["bf16", "bf16", "bf16-mixed", "fp32"]),
        "optimizer": rng.choice(["adamw", "adamw-foreach", "sgd"]),
        "attention": rng.choice(["sdpa", "sdpa", "eager"]),
        "loss": rng.choice(["standard", "standard", "sliced"]),
        "grad_accum": rng.choice([1, 1, 3]),
        "checkpointing": rng.random() < 0.6,
        "keep_outputs": rng.random() < 0.3,
        "padded": rng.random() < 0.2,
    }
    job["reentrant"] = job["checkpointing"] and rng.random() < 0.4
    job["autocast"] = job["precision"] != "bf16" or rng.random() < 0.6
    if job["method"] == "lora":
        job["lora_rank"] = rng.choice([8, 64])
        job["lora_dropout"] = rng.choice([0, 0.1])
        targets = rng.choice(TARGETS.get(family, LLAMA_TARGETS))
        job["lora_targets"] = rng.choice(["all-linear", targets])
        if rng.random() < 0.35:
            job["quant"] = rng.choice(["4bit", "4bit", "8bit"])
            job["double_quant"] = rng.random() < 0.5
            job["kbit_upcast"] = rng.random() < 0.6
            job["optimizer"] = rng.choice(["adamw", "adamw-8bit"])
            job["precision"] = "bf16"
            job["seq"] = rng.choice([24, 72])  # these run on real tensors
    return job


def build_quantized(tracer: ModuleType, options: argparse.Namespace) -> torch.nn.Module:
    config = transformers.AutoConfig.from_pretrained(options.model)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(options.model)
    quantization = transformers.BitsAndBytesConfig(
        load_in_4bit=options.quant == "4bit",
        load_in_8bit=options.quant == "8bit",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=torch.bfloat16,
        bnb_4bit_use_double_quant=options.double_quant,
        llm_int8_threshold=1e4,  # no outlier columns, whose number depends on the data
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        options.model,
        dtype=torch.bfloat16,
        quantization_config=quantization,
        device_map="cpu",
        attn_implementation=options.attention,
    )
    if options.kbit_upcast:
        model = peft.prepare_model_for_kbit_training(model, use_gradient_checkpointing=False)
    with mock.patch.object(transformers.AutoModelForCausalLM, "from_config", return_value=model):
        return tracer.build_model(options)


def scales(model: torch.nn.Module) -> list[torch.Tensor]:
    """What bitsandbytes keeps beside each quantized weight."""
    found = []
    for module in model.modules():
        if isinstance(module, bitsandbytes.nn.Linear8bitLt):
            found.append(module.weight.SCB)
        elif isinstance(module, bitsandbytes.nn.Linear4bit):
            state = module.weight.quant_state
            found += [state.absmax, state.code]
            if state.nested:
                found += [state.offset, state.state2.absmax, state.state2.code]
    return found


def behave_like_cuda_when_quantized() -> None:
    """On a CPU, bitsandbytes trains 8-bit layers another way, and PEFT does not see autocast."""
    int8_matmul = bitsandbytes.autograd._functions.MatMul8bitLt.apply
    bitsandbytes.matmul = lambda x, weight, bias, state: int8_matmul(x, weight, None, bias, state)
    is_enabled = torch.is_autocast_enabled
    torch.is_autocast_enabled = lambda device="cpu": is_enabled(device)


class AdamW8bit(bitsandbytes.optim.AdamW8bit):  # type: ignore[misc]
    """Shows the tracer only each parameter's own tensors, and not the shared code books."""

    state: dict[Any, Any]

    def step(self) -> None:
        self.state = getattr(self, "whole_state", self.state)
        super().step()
        self.whole_state: dict[Any, Any] = self.state
        own = ("state1", "state2", "absmax1", "absmax2")
        self.state = {p: {k: s[k] for k in own if k in s} for p, s in self.whole_state.items()}


def pad_batches(model: torch.nn.Module) -> None:
    forward = model.forward
    masks: list[torch.Tensor] = []

    def padded_forward(input_ids: torch.Tensor, **inputs: Any) -> Any:
        if not masks:
            masks.append(torch.ones_like(input_ids))
        # Whether any token is padding depends on data that fake tensors lack: say that some is.
        with mock.patch.multiple(
            transformers.masking_utils,
            _ignore_causal_mask_sdpa=lambda *_, **__: False,
            _ignore_bidirectional_mask_sdpa=lambda *_, **__: False,
            is_tracing=lambda tensor=None: tensor is masks[0],
        ):
            return forward(input_ids=input_ids, attention_mask=masks[0], **inputs)

    model.forward = padded_forward


def trace(tracer: ModuleType, options: argparse.Namespace) -> Settings:
    model = build_quantized(tracer, options) if options.quant else tracer.build_model(options)
    vocabulary = getattr(model.config.get_text_config(), "vocab_size", 1)
    model.get_input_embeddings().num_embeddings = vocabulary  # PEFT's wrapper has none
    if options.loss == "sliced":  # Gemma passes a third positional argument
        inner = model.get_base_model() if options.method == "lora" else model
        inner.loss_function = lambda logits, labels, *_, **__: tracer.sliced_loss(logits, labels)
    if options.padded:
        pad_batches(model)
    beside_weights = scales(model)
    for index, tensor in enumerate(beside_weights):  # the tracer follows buffers
        model.register_buffer(f"scale_{index}", tensor)

    replacements: Settings = {"build_model": lambda _: model, "allocator_peak": lambda _: 0}
    if options.optimizer == "adamw-8bit":
        replacements["build_optimizer"] = mock.Mock(side_effect=lambda _, p: AdamW8bit(p))
    with mock.patch.multiple(tracer, **replacements):
        report: Settings = tracer.measure(options)
    report["weight_bytes"] += tracer.total_bytes(beside_weights)
    if options.optimizer == "adamw-foreach":  # a GPU run keeps these step counters on the host
        report["peak_bytes"] -= tracer.BLOCK * sum(p.requires_grad for p in model.parameters())
    if options.optimizer == "adamw-8bit":  # and these two code books on the device
        report["peak_bytes"] += 2 * CODE_BOOK_BYTES
        report["optimizer_bytes"] += 2 * CODE_BOOK_BYTES
    return report


def record(tracer: ModuleType, config: Settings, job: Settings, ops: bool) -> Settings:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        options = tracer.parser().parse_args([folder])
        vars(options).update({"quant": None} | job, no_autocast=not job["autocast"], ops=ops)
        options.real = bool(options.quant)
        with contextlib.redirect_stderr(io.StringIO()) as listing:
            report = trace(tracer, options)
    figures = {key: report[key] for key in PINNED}
    if options.quant:
        del figures["matmul_flops"]  # the tracer does not look inside bitsandbytes' operators
    if options.quant == "4bit":
        del figures["parameters"]  # and it counts two packed weights as one
    row = {"config": config, "options": job, "pytorch": figures}
    return row | {"ops": listing.getvalue().splitlines()} if ops else row


def load_tracer(path: Path) -> ModuleType:
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(path.parent))
    tracer = importlib.import_module(path.stem)
    tracer.behave_like_cuda()
    behave_like_cuda_when_quantized()
    transformers.logging.set_verbosity_error()
    return tracer


def main() -> None:
    parser = argparse.ArgumentParser(description="Trace random small jobs in PyTorch.")
    parser.add_argument("tracer", type=Path, help="the path of torch_step.py")
    parser.add_argument("--seed", type=int, default=8)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--ops", action="store_true", help="keep each operator and the live bytes")
    args = parser.parse_args()
    tracer = load_tracer(args.tracer)
    rng = random.Random(args.seed)
    for index in range(args.count):
        family = FAMILIES[index % len(FAMILIES)]
        config, job = random_config(rng, family), random_job(rng, family)
        if job["precision"] == "fp32" or (job.get("kbit_upcast") and not job["autocast"]):
            config["attention_dropout"] = 0  # the CPU's quadratic kernel keeps a wider mask
        row = record(tracer, config, job, args.ops)
        print(json.dumps(row, separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
