"""A user's own script around transformers' Trainer, with the flags of `trainfit plan`."""

import argparse

import peft
import torch
import transformers

parser = argparse.ArgumentParser()
parser.add_argument("model")
for flag in [
    "method",
    "precision",
    "optimizer",
    "attention",
    "lora-targets",
    "loss",
    "fused-kernels",
    "sharding",
]:
    parser.add_argument(f"--{flag}", default="")
for flag in ["batch", "seq", "grad-accum", "lora-rank", "eval-batch", "eval-predictions"]:
    parser.add_argument(f"--{flag}", type=int, default=0)
for flag in ["checkpointing", "reentrant", "label-smoothing"]:
    parser.add_argument(f"--{flag}", action="store_true")
given = parser.parse_args()

half = torch.float16 if given.precision.startswith("fp16") else torch.bfloat16
arguments = transformers.TrainingArguments(
    "output",
    per_device_train_batch_size=given.batch,
    per_device_eval_batch_size=given.eval_batch or 1,
    eval_strategy="steps" if given.eval_batch else "no",
    gradient_accumulation_steps=given.grad_accum,
    bf16=half == torch.bfloat16,
    fp16=half == torch.float16,
    optim=given.optimizer,
    gradient_checkpointing=given.checkpointing,
    gradient_checkpointing_kwargs={"use_reentrant": given.reentrant},
    use_liger_kernel=given.loss == "fused",
    label_smoothing_factor=0.1 * given.label_smoothing,
    fsdp=given.sharding.startswith("fsdp") or None,
    fsdp_config={"version": 1 if given.sharding == "fsdp1" else 2},
)
four_bits = transformers.BitsAndBytesConfig(
    load_in_4bit=True,
    bnb_4bit_quant_type="nf4",
    bnb_4bit_use_double_quant=True,
    bnb_4bit_compute_dtype=half,
)
model = transformers.AutoModelForCausalLM.from_pretrained(
    given.model,
    dtype=torch.float32 if given.precision.endswith("mixed") else half,
    attn_implementation=given.attention.replace("flash", "flash_attention_2"),
    quantization_config=four_bits if given.method == "qlora" else None,
)
if given.method == "qlora":
    model = peft.prepare_model_for_kbit_training(model, use_gradient_checkpointing=False)
if given.method != "full":
    adapters = peft.LoraConfig(
        task_type="CAUSAL_LM", r=given.lora_rank, target_modules=given.lora_targets.split(",")
    )
    model = peft.get_peft_model(model, adapters)


def rows(count: int) -> list[dict[str, list[int]]]:
    return [{"input_ids": [5] * (given.seq - row % 2)} for row in range(count)]


tokenizer = transformers.AutoTokenizer.from_pretrained(given.model)
transformers.Trainer(
    model,
    arguments,
    data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
    train_dataset=rows(8 * given.batch * given.grad_accum * arguments.world_size),
    eval_dataset=rows(given.eval_predictions or 64),
    compute_metrics=(lambda _: {}) if given.eval_predictions else None,
).train()
