"""The jobs that are trained, and the sizes that they come in."""

from collections.abc import Iterator
from typing import NamedTuple

from .findings import Json


class Job(NamedTuple):
    """`model` is a model_type of transformers, or a class in networks.py. The other numbers are
    ceilings: a job takes the largest size that suits the card."""

    model: str
    options: Json
    batch: int = 16
    seq: int = 1024
    width: int = 5120

    @property
    def pure(self) -> bool:
        return self.model not in VOCABULARIES


class Size(NamedTuple):
    width: int
    layers: int
    seq: int
    batch: int


VOCABULARIES = {"llama": 32000, "qwen2": 151936, "qwen3": 151936, "gpt2": 50257, "mixtral": 32000}
LAYERS_BY_WIDTH = {5120: 40, 4096: 32, 3072: 24, 2048: 16, 1024: 12, 512: 8, 256: 4}
SMALL_VOCABULARY = 1000
# On a CPU these have kernels with buffers of their own, so a rehearsal only records their memory.
OTHERWISE_ON_A_CPU = ("qlora", "torch-convolutions")
LORA = {"method": "lora"}
# "mixed" is bf16-mixed, or fp16-mixed on a GPU without bf16.
JOBS = {
    "full": Job("llama", {}, seq=2048),
    "lora": Job("qwen3", LORA | {"lora_targets": "q_proj,v_proj", "lora_dropout": 0.1}),
    "lora-checkpointing": Job("qwen2", LORA | {"checkpointing": True}),
    "qlora": Job("llama", {"method": "qlora", "checkpointing": True}, width=2048),
    "launch-bound": Job("llama", LORA, batch=1, seq=128, width=1024),
    "mixed-foreach": Job("qwen3", {"precision": "mixed", "optimizer": "adamw-foreach"}),
    "eager": Job("llama", {"attention": "eager", "checkpointing": True}, seq=2048, width=3072),
    "experts": Job("mixtral", {}, width=2048),
    "long": Job("llama", {"checkpointing": True}, batch=1, seq=16384, width=2048),
    "fp32-accumulation": Job(
        "gpt2", {"precision": "fp32", "optimizer": "sgd", "grad_accum": 3}, width=1024
    ),
    "expandable": Job("qwen2", LORA | {"checkpointing": True, "allocator": "expandable"}),
    "largest-capped": Job("llama", LORA | {"checkpointing": True}, seq=512),
    "largest-whole": Job("llama", LORA),
    "torch-mlp": Job("Mlp", {}, batch=64, width=4096),
    "torch-transformer": Job("Transformer", {"precision": "mixed"}, batch=32, width=2048),
    "torch-convolutions": Job("Convolutions", {"precision": "mixed"}, batch=128, width=1024),
}


def sizes(job: Job, small: bool, least_batch: int = 1) -> Iterator[Size]:
    """From the largest down: a wide model with a small batch comes before a narrower one, and
    sequences are shortened last."""
    if small:
        yield Size(128, 2, min(job.seq // 16, 256), min(job.batch, 3))
        return
    # Tracing a pure model takes seconds, so it has one shape and only its batch varies.
    shapes = {job.width: 4} if job.pure else LAYERS_BY_WIDTH
    for width, layers in shapes.items():
        last = width == min(shapes)
        batch = max(job.batch, least_batch) if width <= job.width else 0
        while batch >= (least_batch if last else max(least_batch, min(2, job.batch))):
            yield Size(width, layers, job.seq, batch)
            batch //= 2
    seq = job.seq // 2
    while seq >= 256 and not job.pure:
        yield Size(min(shapes), shapes[min(shapes)], seq, least_batch)
        seq //= 2


def config_of(job: Job, size: Size, small: bool) -> Json:
    """Every size is spelt out, as defaults differ between versions of transformers."""
    head = 128 if size.width >= 2048 else 64
    heads = size.width // head
    config: Json = {
        "model_type": job.model,
        "vocab_size": SMALL_VOCABULARY if small else VOCABULARIES[job.model],
        "tie_word_embeddings": job.model in ("gpt2", "qwen2"),
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    if job.model == "gpt2":
        shape = {"n_embd": size.width, "n_head": heads, "n_layer": size.layers}
        return config | shape | {"n_positions": size.seq}
    config |= {
        "hidden_size": size.width,
        "intermediate_size": size.width * 7 // 2,
        "num_hidden_layers": size.layers,
        "num_attention_heads": heads,
        "num_key_value_heads": heads if "attention" in job.options else max(1, heads // 4),
        "head_dim": head,
        "max_position_embeddings": size.seq,
    }
    if job.model == "mixtral":
        experts = {"num_local_experts": 8, "num_experts_per_tok": 2, "sliding_window": None}
        return config | experts | {"intermediate_size": size.width}
    return config
