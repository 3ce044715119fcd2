"""Copy out, and back in, everything in a struct that can change."""

import random
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from dmcmc_cli.compiled.structs import Struct


def as_plain(value: Any) -> Any:
    """The same struct with ordinary objects for records, which plain Python reads much faster."""
    if isinstance(value, np.record):
        return SimpleNamespace(**dict(zip(value.dtype.names or (), value.item())))
    if isinstance(value, Struct):
        return type(value)(*map(as_plain, value))  # type: ignore[call-overload]
    return value


def snapshot(struct: Struct) -> dict[str, Any]:
    """Numeric arrays, which are not copied, and plain Python values, by their dotted names."""
    return {name: _contents(part) for name, part in _mutable_parts(struct, "")}


def reinstate(struct: Struct, saved: dict[str, Any]) -> None:
    """Put a snapshot back, into a struct that was built in the same way."""
    for name, part in _mutable_parts(struct, ""):
        value = saved[name]
        if isinstance(part, np.record):
            for key in part.dtype.names or ():
                part[key] = value[key]
        elif isinstance(part, SimpleNamespace):
            vars(part).update(value)
        elif isinstance(part, random.Random):
            part.setstate(value)
        elif isinstance(part, list):
            part[:] = value
        elif part.dtype == object:
            for index, item in zip(np.ndindex(part.shape), value):
                part[index] = item
        else:
            part[...] = value


def _contents(part: Any) -> Any:
    if isinstance(part, np.record):
        return np.asarray(part)
    if isinstance(part, SimpleNamespace):
        return vars(part)
    if isinstance(part, random.Random):
        return part.getstate()
    if isinstance(part, np.ndarray) and part.dtype == object:
        return part.ravel().tolist()
    return part


def _mutable_parts(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Struct):
        for field in value._fields:
            yield from _mutable_parts(getattr(value, field), f"{name}.{field}")
    elif isinstance(value, np.record | SimpleNamespace | random.Random | list) or (
        isinstance(value, np.ndarray) and value.flags.writeable
    ):
        yield name, value
