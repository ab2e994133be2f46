"""The size of a checkpoint."""

import io
import os
from pathlib import Path
from typing import Any


class _Counter(io.RawIOBase):
    size = 0

    def write(self, data: Any) -> int:
        written = memoryview(data).nbytes
        self.size += written
        return written


def checkpoint_size(checkpoint: object) -> int | None:
    """Bytes of a file or folder, or that `torch.save` would write of anything else.

    None if there is no such path, or no payload.
    """
    if checkpoint is None:
        return None
    if isinstance(checkpoint, str | os.PathLike):
        path = Path(checkpoint)
        if path.is_dir():
            return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
        return path.stat().st_size if path.exists() else None
    import torch

    counter = _Counter()
    torch.save(checkpoint, counter)
    return counter.size
