"""The loop that `trainfit plan` simulates, with its flags."""

import argparse
import contextlib
import os

import torch
import transformers
from transformers.integrations import sdpa_attention

parser = argparse.ArgumentParser()
parser.add_argument("model")
for flag, initial in {
    "--method": "full",
    "--batch": 1,
    "--seq": 2048,
    "--grad-accum": 1,
    "--precision": "bf16",
    "--optimizer": "adamw",
    "--attention": "sdpa",
    "--lora-rank": 16,
    "--lora-targets": "all-linear",
    "--lora-dropout": 0.0,
    "--sharding": "ddp",
    "--quant": "4bit",
    "--loss": "standard",
    "--fused-kernels": "",
}.items():
    parser.add_argument(flag, type=type(initial), default=initial)
for flag in (
    "--checkpointing",
    "--reentrant",
    "--keep-outputs",
    "--no-autocast",
    "--no-double-quant",
    "--padded",
    "--no-kbit-upcast",
):
    parser.add_argument(flag, action="store_true")
given = parser.parse_args()


def sliced_loss(logits: torch.Tensor, labels: torch.Tensor, **_: object) -> torch.Tensor:
    """transformers 4 shifted the logits, where 5 shifts the labels."""
    upcast = logits.float()
    shifted = upcast[:, :-1].contiguous()
    return torch.nn.functional.cross_entropy(shifted.flatten(0, 1), labels[:, 1:].flatten())


half = torch.float16 if given.precision.startswith("fp16") else torch.bfloat16
loading = {
    "dtype": half if given.precision in ("bf16", "fp16") else torch.float32,
    "attn_implementation": {"sdpa-efficient": "sdpa", "flash": "flash_attention_2"}.get(
        given.attention, given.attention
    ),
}
if given.attention == "sdpa-efficient":  # which is chosen if keys and values are expanded
    sdpa_attention.use_gqa_in_sdpa = lambda *_: False
if given.method == "qlora":
    loading["quantization_config"] = transformers.BitsAndBytesConfig(
        load_in_4bit=given.quant == "4bit",
        load_in_8bit=given.quant == "8bit",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=half,
        bnb_4bit_use_double_quant=not given.no_double_quant,
    )
model = transformers.AutoModelForCausalLM.from_pretrained(given.model, **loading).train()
vocabulary = model.config.get_text_config().vocab_size
layers = [each for each in model.modules() if type(each).__name__ in model._no_split_modules]
if given.loss == "sliced":
    model.loss_function = sliced_loss
if given.loss == "fused":
    from liger_kernel.transformers import monkey_patch

    kernels = given.fused_kernels.replace("all", "norm,rope,mlp")
    monkey_patch._apply_liger_kernel_to_instance(
        model, rms_norm="norm" in kernels, rope="rope" in kernels, swiglu="mlp" in kernels
    )
if given.checkpointing:
    model.gradient_checkpointing_enable({"use_reentrant": given.reentrant})
if given.method != "full":
    import peft

    if given.method == "qlora" and not given.no_kbit_upcast:
        model = peft.prepare_model_for_kbit_training(model, use_gradient_checkpointing=False)
    targets = (
        given.lora_targets if given.lora_targets == "all-linear" else given.lora_targets.split(",")
    )
    adapters = peft.LoraConfig(
        r=given.lora_rank, lora_dropout=given.lora_dropout, target_modules=targets
    )
    model = peft.get_peft_model(model, adapters)

if "WORLD_SIZE" in os.environ:
    from torch.distributed import fsdp

    torch.distributed.init_process_group("nccl")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
if "WORLD_SIZE" not in os.environ:
    model.cuda()
elif given.sharding == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(model.cuda(), device_ids=[0])
elif given.sharding == "fsdp2":
    for each in *layers, model:
        fsdp.fully_shard(each)
else:
    policy = fsdp.wrap.ModuleWrapPolicy({type(each) for each in layers})
    model = fsdp.FullyShardedDataParallel(
        model, auto_wrap_policy=policy, device_id=0, use_orig_params=True
    )

trained = [each for each in model.parameters() if each.requires_grad]
if given.optimizer == "sgd":
    optimizer = torch.optim.SGD(trained, momentum=0.9)
elif given.optimizer == "paged-adamw-8bit":
    import bitsandbytes

    optimizer = bitsandbytes.optim.PagedAdamW8bit(trained)
else:
    optimizer = torch.optim.AdamW(trained, fused=given.optimizer == "adamw" or None)
tokens = torch.randint(vocabulary, (given.batch, given.seq), device="cuda")
mask = torch.ones_like(tokens) if given.padded else None
if mask is not None:
    mask[0, -1] = 0
plain = given.no_autocast or given.precision == "fp32"
for _ in range(2):
    for _ in range(given.grad_accum):
        with contextlib.nullcontext() if plain else torch.autocast("cuda", half):
            outputs = model(input_ids=tokens, attention_mask=mask, labels=tokens, use_cache=False)
        loss = outputs.loss
        if not given.keep_outputs:
            outputs = None
        loss.backward()
        del loss, outputs
    optimizer.step()
    optimizer.zero_grad()
