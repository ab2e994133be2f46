"""Models in PyTorch alone. Each takes a width and a number of layers."""

import torch
from torch import nn


class Mlp(nn.Sequential):
    def __init__(self, width: int, layers: int) -> None:
        parts = [(nn.Linear(width, width), nn.GELU()) for _ in range(layers)]
        super().__init__(*(each for part in parts for each in part))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.qkv(self.norms[0](x)).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*heads.unbind(), is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norms[1](x))


class Transformer(nn.Sequential):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__(*(Block(width) for _ in range(layers)))


class Convolutions(nn.Sequential):
    def __init__(self, width: int, layers: int) -> None:
        channels = width // 8
        parts = [
            (nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU())
            for _ in range(layers)
        ]
        super().__init__(*(each for part in parts for each in part))


def input_shape(model: str, batch: int, seq: int, width: int) -> tuple[int, ...]:
    if model == Convolutions.__name__:
        return batch, width // 8, seq // 16 + 4, seq // 16 + 4
    return batch, seq, width


def squared_outputs(outputs: torch.Tensor) -> torch.Tensor:
    return outputs.float().square().mean()
