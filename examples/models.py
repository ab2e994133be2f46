"""Four kinds of model that are not language models, each with inputs for any batch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def mlp() -> nn.Module:
    layers = nn.Linear(7, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 4)
    return nn.Sequential(*layers)


class Residual(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *normed_convolution(before, after, 3, stride),
            nn.ReLU(inplace=True),
            *normed_convolution(after, after, 3, 1),
        )
        self.shortcut = nn.Sequential(
            *normed_convolution(before, after, 1, stride)[: 2 * (stride > 1)]
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def normed_convolution(before: int, after: int, size: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after)]


def resnet18() -> nn.Module:
    """He et al., 2015."""
    layers = [*normed_convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for before, after in ((64, 64), (64, 128), (128, 256), (256, 512)):
        layers += [Residual(before, after, after // before), Residual(after, after, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


class ModulatedBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 6 * width))
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def attend(self, x: Tensor) -> Tensor:
        qkv = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*qkv)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        controls = self.modulation(condition).unsqueeze(1).chunk(6, -1)
        for branch, (shift, scale, gate) in ((self.attend, controls[:3]), (self.mlp, controls[3:])):
            x = x + gate * branch(self.norm(x) * (1 + scale) + shift)
        return x


class DiffusionTransformer(nn.Module):
    """The shape of DiT-S/2 (Peebles and Xie, 2022), on 32 x 32 latents."""

    def __init__(self, width: int = 384, depth: int = 12, heads: int = 6) -> None:
        super().__init__()
        self.patches = nn.Conv2d(4, width, 2, 2)
        self.positions = nn.Parameter(torch.randn(256, width))
        self.register_buffer("frequencies", torch.logspace(0, -4, 128))
        self.time = nn.Sequential(nn.Linear(256, width), nn.SiLU(), nn.Linear(width, width))
        self.classes = nn.Embedding(1000, width)
        self.blocks = nn.ModuleList(ModulatedBlock(width, heads) for _ in range(depth))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 16))

    def forward(self, latents: Tensor, times: Tensor, labels: Tensor) -> Tensor:
        angles = times[:, None] * self.frequencies
        condition = self.time(torch.cat((angles.sin(), angles.cos()), -1)) + self.classes(labels)
        x = self.patches(latents).flatten(2).transpose(1, 2).contiguous() + self.positions
        for block in self.blocks:
            x = block(x, condition)
        return nn.functional.pixel_shuffle(self.head(x).transpose(1, 2).unflatten(2, (16, 16)), 2)


class Potential(nn.Module):
    """Continuous filters, as in SchNet (Schütt et al., 2017). Forces are the energy's gradient."""

    def __init__(self, width: int = 128, depth: int = 3, bases: int = 32) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, outputs))

        self.register_buffer("centres", torch.linspace(0, 5, bases))
        self.species = nn.Embedding(100, width)
        self.filters = nn.ModuleList(block(bases, width) for _ in range(depth))
        self.updates = nn.ModuleList(block(width, width) for _ in range(depth))
        self.energy = block(width, 1)

    def forward(self, positions: Tensor, species: Tensor, edges: Tensor) -> dict[str, Tensor]:
        positions = positions.detach().requires_grad_()
        source, target = edges
        distances = (positions[source] - positions[target]).norm(dim=-1, keepdim=True)
        radial = torch.exp(-((distances - self.centres) ** 2))
        atoms = self.species(species)
        for weights, update in zip(self.filters, self.updates, strict=True):
            messages = atoms.index_select(0, source) * weights(radial)
            atoms = atoms + update(torch.zeros_like(atoms).index_add(0, target, messages))
        energies = self.energy(atoms)
        slope = torch.autograd.grad(energies.sum(), positions, create_graph=self.training)[0]
        return {"energies": energies, "forces": -slope}


def molecules(count: int, atoms: int = 32, neighbours: int = 16) -> tuple[Tensor, ...]:
    """Atoms and edges both grow with the batch, along different dimensions."""
    source = torch.arange(count * atoms).repeat_interleave(neighbours)
    offset = torch.randint(1, atoms, source.shape)
    target = source // atoms * atoms + (source + offset) % atoms
    species = torch.randint(100, (count * atoms,))
    return torch.randn(count * atoms, 3), species, torch.stack((source, target))


def latents(count: int) -> tuple[Tensor, ...]:
    return torch.randn(count, 4, 32, 32), torch.rand(count), torch.randint(1000, (count,))


# For each: what builds it, what makes its inputs, and a usual batch.
MODELS: dict[str, tuple[Callable[[], nn.Module], Callable[[int], Any], int]] = {
    "MLP": (mlp, lambda count: (torch.randn(count, 7),), 4096),
    "ResNet-18": (resnet18, lambda count: (torch.randn(count, 3, 224, 224),), 16),
    "diffusion transformer": (DiffusionTransformer, latents, 8),
    "message-passing potential": (Potential, molecules, 32),
}
