"""Changes to PyTorch and its libraries. A rehearsal takes them back; a command never does."""

import contextlib
from unittest import mock

undo = contextlib.ExitStack()


def patch(owner: object, **values: object) -> None:
    for name, value in values.items():
        undo.enter_context(mock.patch.object(owner, name, value, create=True))
