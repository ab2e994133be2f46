"""Changes to PyTorch and its libraries. A rehearsal takes them back; a command never does."""

import contextlib
import importlib
from typing import Any
from unittest import mock

undo = contextlib.ExitStack()


def patch(owner: object, **values: object) -> None:
    for name, value in values.items():
        undo.enter_context(mock.patch.object(owner, name, value, create=True))


def kernels_for(namespace: str) -> Any:
    """A library in which to register kernels with PyTorch's dispatcher."""
    library = importlib.import_module("torch.library").Library(namespace, "IMPL")
    undo.callback(library._destroy)
    return library
