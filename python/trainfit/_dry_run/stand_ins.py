"""Swaps stand-ins for the tensors of live objects, and afterwards puts those objects back."""

import collections
import contextlib
import functools
import operator
import sys
import types
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.weak import WeakIdKeyDictionary

from .._errors import InputError
from .._pytorch.calling import tensors_in
from .hollow import facts_of, hollow_tensor, may_be_weights
from .report import is_users

_MOST_FLOATS_KEPT = 1 << 16  # bytes; code reads small ones, such as schedules and rates
# Other libraries' objects are not looked into, as a tracker's or a logger's have threads at work.
_TRAINING_PACKAGES = {"torch", "transformers", "accelerate", "bitsandbytes", "peft"}
_TABLES = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
_ROWS = (list, collections.deque)
_PLAIN = (int, float, str, bytes, type(None))


def _is_users_own(defined: type | types.FunctionType) -> bool:
    file = getattr(sys.modules.get(defined.__module__), "__file__", None)
    return defined.__module__ == "__main__" or bool(file and is_users(file))


@functools.cache
def _is_looked_into(kind: type) -> bool:
    packages = {str(each.__module__).partition(".")[0] for each in kind.__mro__}
    return (
        kind is types.SimpleNamespace or _is_users_own(kind) or bool(packages & _TRAINING_PACKAGES)
    )


def _names_in(code: types.CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def _are_same(left: Collection[Any], right: Collection[Any]) -> bool:
    return len(left) == len(right) and all(map(operator.is_, left, right))


def _fill_table(table: Any, keys: list[Any], values: list[Any]) -> None:
    if not (_are_same(table, keys) and _are_same(table.values(), values)):
        table.clear()
        for key, value in zip(keys, values, strict=True):
            table[key] = value


def _fill_row(row: Any, values: list[Any]) -> None:
    if not _are_same(row, values):
        row.clear()
        row.update(values) if isinstance(row, set) else row.extend(values)


class StandIns(contextlib.ExitStack):
    """As it closes, all that `swap_into` reached is as before, whatever has been stored there."""

    def __init__(self, gpu_types: Collection[str], float_type: torch.dtype | None = None) -> None:
        super().__init__()
        self.gpu_types, self._float_type = gpu_types, float_type
        self._made: Any = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]
        self.token = object()
        self._reached: dict[int, Any] = {}
        self._waiting: list[Any] = []
        self.of_device_tensors: list[torch.Tensor] = []  # which were not on the host

    def _data_like(self, real: torch.Tensor) -> torch.Tensor:
        dtype = self._float_type if self._float_type and real.is_floating_point() else real.dtype
        has_values = not (real.is_meta or real.requires_grad or facts_of(real).unknown)
        if has_values and (real.nbytes <= _MOST_FLOATS_KEPT or not may_be_weights(dtype)):
            return real.data.as_subclass(torch.Tensor).to("cpu", dtype, copy=True)
        return hollow_tensor(real.shape, torch.empty_like(real, device="meta").stride(), dtype)

    def _like(self, real: torch.Tensor) -> torch.Tensor:
        kind = type(real)
        if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise InputError(f"a {kind.__name__} has no stand-in; use 'trainfit dry-run'")
        if torch.nn.parameter.is_lazy(real):
            raise InputError("the model has lazy modules; call it once first, to give them shapes")
        made = torch.Tensor._make_subclass(kind, self._data_like(real), real.requires_grad)
        is_host_scalar = real.is_cpu and not real.dim() and not real.requires_grad
        place = "cpu" if real.is_meta else real.device.type
        facts_of(made).on_gpu = place in self.gpu_types and not is_host_scalar
        facts_of(made).rehearsal = self.token
        if place != "cpu":
            self.of_device_tensors.append(made)
        return made

    def of_example(self, real: torch.Tensor, rows: int | None) -> torch.Tensor:
        """With its rows repeated. Floats are not kept, as examples are often empty or random."""
        like = real.detach().to("meta") if real.is_floating_point() else real.detach()
        if rows and real.dim():
            like = like[torch.arange(rows, device=like.device) % len(like)]
        return self._like(like.requires_grad_(real.requires_grad))

    def keep_on_host(self, batch: Any) -> None:
        """For data that was made for the rehearsal, and so needs no stand-in."""
        for tensor in tensors_in(batch):
            self._made[tensor] = made = tensor.detach().clone()
            facts_of(made).rehearsal = self.token

    def of(self, real: Any) -> Any:
        if not isinstance(real, torch.Tensor):
            self._waiting.append(real)
            return real
        if real.layout != torch.strided or facts_of(real).rehearsal is self.token:
            return real
        if real not in self._made:
            with _disable_current_modes(), torch._C.DisableTorchFunction():
                self._made[real] = made = self._like(real)
                vars(made).update(vars(real))
                self._waiting.append(vars(made))
                for kind, register in (
                    (real._backward_hooks, made.register_hook),
                    (real._post_accumulate_grad_hooks, made.register_post_accumulate_grad_hook),
                ):
                    for hook in (kind or {}).values():
                        register(self.of(hook))
        return self._made[real]

    def _swap_entry(self, table: Any, key: Any) -> None:
        self.callback(table.__setitem__, key, table[key])
        table[key] = self.of(table[key])

    def _parts_of_function(self, function: types.FunctionType) -> Iterator[Any]:
        yield from function.__closure__ or ()
        if _is_users_own(function):
            yield function.__defaults__
            for name in _names_in(function.__code__) & function.__globals__.keys():
                self._swap_entry(function.__globals__, name)

    def _parts_of_instance(self, instance: Any) -> Iterator[Any]:
        yield getattr(instance, "__dict__", None)
        for kind in filter(_is_users_own, type(instance).__mro__):
            yield from (each for each in vars(kind).values() if type(each) is types.FunctionType)
        if isinstance(instance, torch.jit.RecursiveScriptModule):  # whose tables are in C++
            for table in (instance._parameters, instance._buffers):
                for name, _ in table.items():
                    self._swap_entry(table, name)
            yield from instance.children()

    def _visit(self, thing: Any) -> Iterable[Any]:
        """Swaps what it holds, and gives whatever else it leads to."""
        kind = type(thing)
        if kind in _TABLES:
            self.callback(_fill_table, thing, keys := list(thing), values := list(thing.values()))
            _fill_table(thing, list(map(self.of, keys)), list(map(self.of, values)))
        elif kind in _ROWS or kind is set:
            self.callback(_fill_row, thing, values := list(thing))
            if values and not isinstance(values[0], int | float):
                _fill_row(thing, list(map(self.of, values)))
        elif kind is types.CellType:
            with contextlib.suppress(ValueError):  # it is empty
                self.callback(setattr, thing, "cell_contents", thing.cell_contents)
                thing.cell_contents = self.of(thing.cell_contents)
        elif issubclass(kind, torch._C.Generator):
            self.callback(thing.set_state, thing.get_state())
        elif issubclass(kind, tuple):
            return [each for each in thing if not isinstance(each, torch.Tensor)]
        elif kind is types.MethodType:
            return thing.__self__, thing.__func__
        elif kind is functools.partial:
            return thing.func, thing.args, thing.keywords
        elif kind is types.FunctionType:
            return self._parts_of_function(thing)
        elif not issubclass(kind, type | types.ModuleType | torch.Tensor) and _is_looked_into(kind):
            return self._parts_of_instance(thing)
        return ()

    def swap_into(self, roots: Iterable[Any], spared: Iterable[Any] = ()) -> None:
        self._reached |= {id(each): each for each in spared}
        self._waiting += roots
        while self._waiting:
            thing = self._waiting.pop()
            if type(thing) not in _PLAIN and id(thing) not in self._reached:
                self._reached[id(thing)] = thing
                self._waiting += list(self._visit(thing))
        self._reached.clear()  # or what a step replaces, such as an old cache, would live on
