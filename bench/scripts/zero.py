"""DeepSpeed's engine, at the stage of ZeRO that is given."""

import sys

import deepspeed
import torch
import transformers

model = transformers.AutoModelForCausalLM.from_pretrained("llama").train()
buckets = dict.fromkeys(("reduce_bucket_size", "allgather_bucket_size"), 500_000)
config = {
    "train_micro_batch_size_per_gpu": 2,
    "gradient_accumulation_steps": 2,
    "bf16": {"enabled": True},
    "zero_optimization": {"stage": int(sys.argv[1]), "sub_group_size": 1_000_000, **buckets},
}
optimizer = torch.optim.AdamW(model.parameters())
engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
tokens = torch.randint(1000, (2, 128), device=engine.device)
for _ in range(8):
    engine.backward(engine(tokens, labels=tokens, use_cache=False).loss)
    engine.step()
