"""Classes whose methods run both compiled and as plain Python.

A `Struct` is a named tuple with inheritance. numba types it by its class and its fields, so a
method call is resolved, and inlined, at compile time: a sampler written against `Walk` becomes
one tight loop for each kind of walk. A tuple cannot be assigned to, so a struct's changing scalars
live in a `Record`.

Compiled code takes positional arguments only, and runs without reference counting: it may slice
arrays, but may neither allocate one nor return a slice on its own.
"""

from annotationlib import (
    Format,
    call_annotate_function,
    get_annotate_from_class_namespace,
    get_annotations,
)
from collections import namedtuple
from collections.abc import Callable
from functools import cache
from inspect import isfunction
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np


class Declaration(NamedTuple):
    """Compiled code may call `function`, and runs `body` in its place."""

    function: Callable[..., Any]
    body: Callable[..., Any]
    is_outlined: bool


# numba hears of them only if something must be compiled, since importing it takes a while.
declarations: list[Declaration] = []


def declare(function: Callable[..., Any], *, outlined: bool = False, body: Any = None) -> None:
    declarations.append(Declaration(function, body or function, outlined))


def inline[F: Callable[..., Any]](function: F) -> F:
    """Let compiled code call a small function, at no cost. Methods are inlined by default."""
    declare(function)
    return function


def outline[F: Callable[..., Any]](function: F) -> F:
    """Compile a function or a method once, as a call, in place of a copy at each use."""
    declare(function, outlined=True)
    vars(function)["outlined"] = True
    return function


def as_written[F: Callable[..., Any]](function: F) -> F:
    """Inline, and keep the brackets. LLVM would turn a tree of sums into one slow chain."""
    vars(function)["as_written"] = True
    return inline(function)


def compiled_as[F: Callable[..., Any]](
    body: Callable[..., Any], *, outlined: bool = False
) -> Callable[[F], F]:
    """For a function that plain Python and compiled code must each do in their own way."""

    def decorate(function: F) -> F:
        declare(function, body=body, outlined=outlined)
        return function

    return decorate


@dataclass_transform(frozen_default=True)
class _Declared(type):
    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> Any:
        annotate = get_annotate_from_class_namespace(namespace)
        declared = call_annotate_function(annotate, Format.FORWARDREF) if annotate else {}
        inherited = [field for base in bases for field in getattr(base, "_fields", ())]
        own = [field for field in declared if field not in namespace]
        for method in filter(isfunction, namespace.values()):
            if method is not annotate and "outlined" not in vars(method):
                declare(method)
        layout: Any = namedtuple(name, dict.fromkeys(inherited + own))  # type: ignore[misc]
        return super().__new__(cls, name, (layout, *bases), namespace | {"__slots__": ()})


class Struct(metaclass=_Declared):
    """Annotated names are fields, after the inherited ones. Names with a value are constants."""

    if TYPE_CHECKING:
        _fields: ClassVar[tuple[str, ...]]

        def _asdict(self) -> dict[str, Any]: ...

        def _replace(self, **changes: Any) -> Self: ...


@dataclass_transform(kw_only_default=True)
class Record:
    """Named scalars, changed in place. Constructing one gives a numpy record of its fields."""

    def __new__(cls, **values: Any) -> Any:
        dtype, defaults = _layout_of(cls)  # type: ignore[arg-type]
        return np.array([tuple((defaults | values).values())], dtype)[0]


@cache
def _layout_of(record: type) -> tuple[np.dtype, dict[str, Any]]:
    fields = get_annotations(record)
    if hidden := [name for name in fields if hasattr(np.record, name)]:
        raise TypeError(f"Outside compiled code, numpy's own {hidden} would hide these fields.")
    dtype = np.dtype((np.record, np.dtype(list(fields.items()), align=True)))
    return dtype, {name: getattr(record, name, 0) for name in fields}
