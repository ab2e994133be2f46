"""How a result's JSON becomes an object."""

import copy
import functools
import json
import typing
from collections.abc import Iterator, KeysView
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from ._library import StrPath, call, encode


@functools.cache
def _section_types(owner: type) -> dict[str, type["Section"]]:
    """For each annotated key, the Section that it is, or is a list or an option of."""

    def section_in(hint: Any) -> Any:
        if typing.get_origin(hint) is None:
            return hint if isinstance(hint, type) and issubclass(hint, Section) else None
        return next(filter(None, map(section_in, typing.get_args(hint))), None)

    return {key: section_in(hint) for key, hint in typing.get_type_hints(owner).items()}


def _convert(value: Any, kind: type["Section"]) -> Any:
    if isinstance(value, list):
        return [_convert(item, kind) for item in value]
    return kind(value) if isinstance(value, dict) else value


class Section:
    """A JSON object, with its keys as attributes. What is not known is None."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data
        kinds = _section_types(type(self))  # type: ignore[arg-type, unused-ignore]
        for key, value in data.items():
            setattr(self, key, _convert(value, kinds.get(key) or Section))

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._data)

    def keys(self) -> KeysView[str]:
        return self._data.keys()

    def __getitem__(self, key: str) -> Any:
        if key not in self._data:
            raise KeyError(key)
        return getattr(self, key)

    def __contains__(self, key: object) -> bool:
        return key in self._data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Section) and self._data == other._data

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={getattr(self, key)!r}" for key in self._data)
        return f"{type(self).__name__}({fields})"

    if TYPE_CHECKING:

        def __getattr__(self, key: str) -> Any: ...


class Result(Section):
    """A whole answer, which prints as the program does."""

    format: str
    version: int

    def __init__(self, data: dict[str, Any], text: str = "") -> None:
        super().__init__(data)
        self._text = text

    def to_json(self) -> str:
        return json.dumps(self._data, indent=2)

    def save(self, path: StrPath) -> None:
        """Writes the JSON with sorted keys, whole or not at all, and makes the file's folders."""
        call("save_json", self.to_json().encode(), encode(path))

    def __repr__(self) -> str:
        return self._text or super().__repr__()


Entry = TypeVar("Entry", bound=Section)


class Listing(Result, Generic[Entry]):
    """A result that is mainly one list, and can be used as that list."""

    _list_key: ClassVar[str]

    def __iter__(self) -> Iterator[Entry]:
        return iter(getattr(self, self._list_key))

    def __len__(self) -> int:
        return len(self._data[self._list_key])

    def __contains__(self, key: object) -> bool:
        return key in (self._data if isinstance(key, str) else list(self))

    def __getitem__(self, key: str | int | slice) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else list(self)[key]
