"""The largest batch of a Trainer's loader, made without running it, which would use it up."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils.data import BatchSampler, IterableDataset

from .._errors import InputError
from .._pytorch.calling import map_tensors, tensors_in
from .loaders import collated, largest_rows
from .notes import Notes


def rows_in_a_batch(loader: Any) -> int:
    if isinstance(loader.dataset, IterableDataset):
        return int(loader.batch_sampler.batch_size)
    shard = loader.batch_sampler  # accelerate wraps it, for several ranks
    sampler = getattr(shard, "batch_sampler", shard)
    if not isinstance(sampler, BatchSampler):
        raise InputError(f"{type(sampler).__name__} makes batches of no set size; pass batch=")
    ranks = shard.num_processes if getattr(shard, "split_batches", False) else 1
    return int(min(sampler.batch_size // ranks, len(loader.dataset)))


def _padded_text(rows: int, length: int) -> dict[str, torch.Tensor]:
    tokens = torch.zeros(rows, length, dtype=torch.long)
    mask = torch.ones_like(tokens)
    mask[0, -1] = rows == 1
    return {"input_ids": tokens, "labels": tokens.clone(), "attention_mask": mask}


def _at_length(batch: Any, length: int) -> Any:
    if not isinstance(batch, Mapping) or "input_ids" not in batch or "position_ids" in batch:
        raise InputError("seq= needs a batch of input_ids, whose rows are not joined")
    shape = batch["input_ids"].shape
    places = torch.linspace(0, shape[1] - 1, length).round().long()
    return map_tensors(lambda each: each[:, places] if each.shape == shape else each, batch)


def largest_batch(loader: Any, notes: Notes, rows: int | None, seq: int | None) -> tuple[Any, int]:
    """And how many batches there are. `rows` and `seq` overrule its own shape."""
    data, rows = loader.dataset, rows or rows_in_a_batch(loader)
    if isinstance(data, IterableDataset) or not hasattr(data, "__len__"):
        if not seq:
            raise InputError("the data is a stream, so its length is unknown; pass seq=")
        notes.assume(f"The data is a stream, which is taken to be padded text of {seq} tokens.")
        return _padded_text(rows, seq), 1
    places = largest_rows(loader, min(rows, len(data)), notes) or range(min(rows, len(data)))
    batch = collated(loader, (data[places[i % len(places)]] for i in range(rows)))
    if not tensors_in(batch):
        raise InputError("the collator gives no tensors")
    return _at_length(batch, seq) if seq else batch, len(loader)
