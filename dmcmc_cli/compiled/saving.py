"""Copy out, and back in, everything in a struct that can change."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from dmcmc_cli.compiled.structs import Struct


class SelfSaving(ABC):
    """An ordinary object inside a struct that runs as plain Python."""

    @abstractmethod
    def contents(self) -> Any: ...

    @abstractmethod
    def reinstate(self, contents: Any) -> None: ...


def parts[T](struct: Any, kind: type[T]) -> list[T]:
    """Whatever is of this kind among a struct and its fields, at any depth, outermost first."""
    return [part for _, part in _named_parts(struct, "", set()) if isinstance(part, kind)]


def as_plain[T](struct: T) -> T:
    """The same struct with ordinary objects for records, which plain Python reads much faster."""
    converted: dict[int, Any] = {}  # A part that two fields share must stay shared.

    def convert(value: Any) -> Any:
        if id(value) not in converted:
            if isinstance(value, np.record):
                fields = zip(value.dtype.names or (), value.item())
                converted[id(value)] = SimpleNamespace(**dict(fields))
            elif isinstance(value, Struct):
                converted[id(value)] = type(value)(*map(convert, value))  # type: ignore[call-overload]
        return converted.get(id(value), value)

    return convert(struct)


def contents(struct: Struct) -> dict[str, Any]:
    """Numeric arrays, which are not copied, and plain Python values, by their dotted names."""
    return {name: _contents(part) for name, part in _mutable_parts(struct)}


def reinstate(struct: Struct, saved: dict[str, Any]) -> None:
    """Put `contents` back, into a struct that was built in the same way."""
    for name, part in _mutable_parts(struct):
        value = saved[name]
        if isinstance(part, np.record):
            for key in part.dtype.names or ():
                part[key] = value[key]
        elif isinstance(part, SimpleNamespace):
            vars(part).update(value)
        elif isinstance(part, random.Random):
            part.setstate(value)
        elif isinstance(part, SelfSaving):
            part.reinstate(value)
        elif isinstance(part, list):
            part[:] = value
        elif part.dtype == object:
            part[...] = np.fromiter(value, object, part.size).reshape(part.shape)
        else:
            part[...] = value


def _contents(part: Any) -> Any:
    if isinstance(part, np.record):
        return np.asarray(part)
    if isinstance(part, SimpleNamespace):
        return vars(part)
    if isinstance(part, random.Random):
        return part.getstate()
    if isinstance(part, SelfSaving):
        return part.contents()
    if isinstance(part, np.ndarray) and part.dtype == object:
        return part.ravel().tolist()
    return part


def _mutable_parts(struct: Struct) -> Iterator[tuple[str, Any]]:
    for name, part in _named_parts(struct, "", set()):
        is_own_array = isinstance(part, np.ndarray) and part.flags.writeable
        if is_own_array or isinstance(
            part, np.record | SimpleNamespace | random.Random | SelfSaving | list
        ):
            yield name, part


def _named_parts(value: Any, name: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if id(value) not in seen:
        seen.add(id(value))
        yield name, value
        for field in value._fields if isinstance(value, Struct) else ():
            yield from _named_parts(getattr(value, field), f"{name}.{field}", seen)
