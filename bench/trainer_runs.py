#!/usr/bin/env python3
"""Hold TrainfitCallback's plans against the CPU allocator's peak in real runs of the trainers.

    bench/trainer_runs.py [NAME ...]

Needs trainfit, torch, transformers, peft and trl. Exits with 1 if a plan misses the target.
"""

import dataclasses
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"  # or TRL reports each trainer to the Hub

import datasets
import peft
import tokenizers
import torch
import transformers
import trl
from real_step import allocator_peak

import trainfit

TARGET = 0.01
SEQ, ROWS, VOCABULARY = 128, 8, 2000
SIZES = {"hidden_size": 128, "intermediate_size": 352, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}


def language_model(kind: str = "CausalLM", model_type: str = "llama", **keys: Any) -> Any:
    heads = {"num_attention_heads": 4} if model_type == "gpt2" else HEADS
    keys = {"vocab_size": VOCABULARY, "pad_token_id": 0, "num_labels": 1, **SIZES, **heads, **keys}
    config = transformers.AutoConfig.for_model(model_type, bos_token_id=1, eos_token_id=1, **keys)
    return getattr(transformers, f"AutoModelFor{kind}").from_config(config)


def tokenizer() -> Any:
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({f"w{i}w": i for i in range(VOCABULARY)}, "w2w")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="w0w", eos_token="w1w"
    )


def text(words: int) -> str:
    return "".join(f"w{i}w " for i in torch.randint(3, VOCABULARY, (words,)).tolist())


def example(trainer: str, length: int) -> dict[str, Any]:
    """With the end that TRL adds, each sequence has `length` tokens."""
    if not trainer:
        tokens = torch.randint(3, VOCABULARY, (length,)).tolist()
        return {"input_ids": tokens, "labels": tokens}
    if trainer == "SFT":
        return {"text": text(length - 1)}
    return {"prompt": text(1), "chosen": text(length - 2), "rejected": text(length - 2)}


@dataclasses.dataclass
class Run:
    trainer: str = ""  # TRL's name for it, or transformers' own
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    lora: dict[str, Any] | None = None
    model: dict[str, Any] = dataclasses.field(default_factory=dict)
    lengths: tuple[int, ...] = (SEQ,)
    parts: Callable[[Any], dict[str, Any]] = lambda model: {}

    def build(self, folder: str, callback: Any, kind: Any = None) -> Any:
        torch.manual_seed(0)
        reward = self.trainer == "Reward"
        model = language_model("SequenceClassification" if reward else "CausalLM", **self.model)
        rows = [example(self.trainer, self.lengths[i % len(self.lengths)]) for i in range(ROWS)]
        data = datasets.Dataset.from_list(rows)
        parts = {"train_dataset": data, "eval_dataset": data, "processing_class": tokenizer()}
        if self.lora is not None:
            task = "SEQ_CLS" if reward else "CAUSAL_LM"
            lora = peft.LoraConfig(
                **{"target_modules": "all-linear", "task_type": task} | self.lora
            )
            if self.trainer:
                parts["peft_config"] = lora
            else:
                model = peft.get_peft_model(model, lora)
        elif self.trainer in ("DPO", "KTO"):
            parts["ref_model"] = language_model(**self.model)
        usual = {"per_device_train_batch_size": 4, "max_steps": 2, "use_cpu": True, "bf16": False}
        quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True}
        config = getattr(trl, f"{self.trainer}Config", transformers.TrainingArguments)
        kind = kind or getattr(trl if self.trainer else transformers, f"{self.trainer}Trainer")
        arguments = config(folder, **usual | quiet | self.arguments)
        trainer = kind(model, args=arguments, callbacks=[callback], **parts | self.parts(model))
        trainer.remove_callback(transformers.PrinterCallback)
        return trainer


def padding(model: Any) -> dict[str, Any]:
    return {"data_collator": transformers.DataCollatorForSeq2Seq(tokenizer())}


def amsgrad(model: Any) -> dict[str, Any]:
    return {"optimizers": (torch.optim.AdamW(model.parameters(), amsgrad=True), None)}


UNCHECKPOINTED = {"gradient_checkpointing": False}
EVALUATED = {"eval_strategy": "steps", "eval_steps": 1, "per_device_eval_batch_size": ROWS}
ONE_ROW = {"per_device_train_batch_size": 1}
RUNS = {
    "plain": Run(),
    "plain-lora": Run(lora={}, arguments={"gradient_checkpointing": True}),
    "plain-sgd": Run(arguments={"optim": "sgd"}, lengths=(SEQ, 40), parts=padding),
    "plain-amsgrad": Run(lengths=(SEQ, 40), parts=lambda m: padding(m) | amsgrad(m)),
    "plain-smoothed": Run(arguments={"label_smoothing_factor": 0.1}),
    "plain-metrics": Run(
        arguments=EVALUATED | ONE_ROW, parts=lambda _: {"compute_metrics": lambda _: {}}
    ),
    "plain-cache": Run(arguments={"use_cache": True}),
    "plain-bf16": Run(arguments={"bf16": True}),
    "plain-bf16-sgd": Run(
        arguments={"bf16": True, "optim": "sgd"}, lengths=(SEQ, 40), parts=padding
    ),
    "plain-joined": Run(
        parts=lambda _: {"data_collator": transformers.DataCollatorWithFlattening()}
    ),
    "sft": Run("SFT"),
    "sft-dft": Run("SFT", {"loss_type": "dft"}),
    "sft-uncheckpointed": Run("SFT", UNCHECKPOINTED),
    "sft-padded": Run("SFT", UNCHECKPOINTED, lengths=(SEQ, SEQ - 1)),
    "sft-packing": Run("SFT", {"packing": True, "max_length": SEQ} | UNCHECKPOINTED, lengths=(64,)),
    "sft-wrapped": Run("SFT", {"packing": True, "packing_strategy": "wrapped", "max_length": SEQ}),
    "sft-padding-free": Run("SFT", {"padding_free": True, "max_length": None} | UNCHECKPOINTED),
    "sft-lora": Run("SFT", lora={"lora_dropout": 0.1}),
    "sft-accumulated": Run("SFT", {"gradient_accumulation_steps": 2, "optim": "adafactor"}),
    "sft-evaluated": Run("SFT", EVALUATED | ONE_ROW),
    "sft-neftune": Run("SFT", {"neftune_noise_alpha": 5}),
    "sft-bf16": Run("SFT", {"bf16": True}),
    "sft-large-vocabulary": Run("SFT", model={"vocab_size": 40_000}, lora={}),
    "sft-experts": Run("SFT", model={"model_type": "mixtral", "num_local_experts": 4}),
    "dpo": Run("DPO"),
    "dpo-lora": Run("DPO", UNCHECKPOINTED, lora={"lora_dropout": 0.1}),
    "dpo-gpt2": Run("DPO", UNCHECKPOINTED, model={"model_type": "gpt2"}),
    "kto": Run("KTO"),
    "reward": Run("Reward"),
    "reward-lora": Run("Reward", UNCHECKPOINTED, lora={}),
}


def compare(run: Run) -> tuple[Any, int]:
    """The callback's plan, and the peak of the same run without it, whose tracing would count."""
    callback = trainfit.TrainfitCallback()
    with tempfile.TemporaryDirectory() as folder:
        run.build(folder, callback).train()

        def prepare() -> Callable[[], object]:
            run.build(folder, transformers.TrainerCallback()).train()
            return lambda: None

        return callback.plan, allocator_peak(prepare)


def main() -> int:
    torch.set_num_threads(1)
    logging.getLogger("trainfit").addHandler(logging.NullHandler())
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    errors = []
    print(f"{'run':22}{'planned, MiB':>14}{'measured':>10}{'error':>8}")
    for name in sys.argv[1:] or RUNS:
        plan, peak = compare(RUNS[name])
        planned = plan.memory.peak_tensor_bytes if plan else float("inf")
        errors.append(planned / peak - 1)
        print(f"{name:22}{planned / 2**20:14.2f}{peak / 2**20:10.2f}{errors[-1]:+8.1%}", flush=True)
    return 0 if max(map(abs, errors)) <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
