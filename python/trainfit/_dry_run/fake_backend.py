"""From torch 2.16 the fake process group is in Python, and is stricter about shapes than NCCL."""

from types import ModuleType
from typing import Any

import torch

from .patches import patch


def adapt(module: ModuleType) -> None:
    gather = module.FakeProcessGroup.all_gather_single

    def gather_flat(group: Any, whole: torch.Tensor, part: torch.Tensor, *rest: Any) -> Any:
        return gather(group, whole.view(-1), part.view(-1), *rest)

    patch(module.FakeProcessGroup, all_gather_single=gather_flat)
