"""Calls a function once a module has been imported."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .patches import undo

Adapter = Callable[[ModuleType], None]


class _AdaptingLoader(importlib.abc.Loader):
    def __init__(self, loader: Any, adapt: Adapter) -> None:
        self._loader, self._adapt = loader, adapt

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        self._adapt(module)


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, adapt: Adapter) -> None:
        self._name, self._adapt = name, adapt
        self._searching = False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            spec.loader = _AdaptingLoader(spec.loader, self._adapt)
        return spec


def when_imported(name: str, adapt: Adapter) -> None:
    if name in sys.modules:
        adapt(sys.modules[name])
        return
    finder = _Finder(name, adapt)
    sys.meta_path.insert(0, finder)
    undo.callback(sys.meta_path.remove, finder)
