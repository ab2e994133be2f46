"""PEFT's learned prompt, with an evaluation that gathers logits for a metric."""

import peft
import torch
import transformers

model = peft.get_peft_model(
    transformers.AutoModelForCausalLM.from_pretrained("llama"),
    peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=16),
)
rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(1000, (16, 96))]
arguments = transformers.TrainingArguments(
    "output",
    num_train_epochs=1,
    per_device_train_batch_size=2,
    per_device_eval_batch_size=2,
    eval_strategy="epoch",
)
transformers.Trainer(
    model,
    arguments,
    train_dataset=rows,
    eval_dataset=rows,
    compute_metrics=lambda seen: {"mean logit": seen.predictions.mean()},
).train()
