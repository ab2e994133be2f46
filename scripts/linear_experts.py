"""Experts with linear layers of their own, run in a loop as transformers 4 ran them.

Fake tensors have no values to route by, so each expert gets an equal share of the tokens.
"""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from transformers.models.mixtral import modeling_mixtral
from transformers.models.qwen3_moe import modeling_qwen3_moe


class LinearExperts(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        width = getattr(config, "moe_intermediate_size", config.intermediate_size)
        self.gate = torch.nn.Linear(config.hidden_size, config.num_experts, bias=False)
        self.experts = torch.nn.ModuleList(
            modeling_qwen3_moe.Qwen3MoeMLP(config, width) for _ in range(config.num_experts)
        )

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        if getattr(self.config, "router_jitter_noise", 0):
            hidden *= torch.empty_like(hidden)
        rows = hidden.flatten(0, 1)
        scores = self.gate(rows)
        weights, chosen = scores.softmax(1, torch.float32).topk(self.config.num_experts_per_tok)
        if getattr(self.config, "norm_topk_prob", True):
            weights /= weights.sum(1, keepdim=True)
        weights = weights.to(rows.dtype)
        total = torch.zeros_like(rows)
        one_hot = chosen.new_zeros(*chosen.shape, len(self.experts))
        for expert in self.experts:
            rank, token = one_hot.new_zeros(chosen.numel() // len(self.experts), 2).unbind(1)
            taken = rows[token]
            weighted = expert(taken) * weights[token, rank, None]
            total.index_add_(0, token, weighted.to(rows.dtype))
        return total.view_as(hidden)


@contextlib.contextmanager
def use_linear_experts() -> Iterator[None]:
    with (
        mock.patch.object(modeling_mixtral, "MixtralSparseMoeBlock", LinearExperts),
        mock.patch.object(modeling_qwen3_moe, "Qwen3MoeSparseMoeBlock", LinearExperts),
    ):
        yield
