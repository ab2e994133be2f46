"""A language model on several ranks, under DDP or FSDP2."""

import sys

import torch
import transformers
from torch.distributed.fsdp import fully_shard

on_gpu = torch.cuda.is_available()
torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
model = transformers.AutoModelForCausalLM.from_pretrained("llama").train()
if sys.argv[1] == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(model.cuda() if on_gpu else model)
else:
    for each in *model.model.layers, model:
        fully_shard(each)
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.randint(1000, (2, 128), device="cuda" if on_gpu else "cpu")
for _ in range(4):
    model(tokens, labels=tokens, use_cache=False).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
