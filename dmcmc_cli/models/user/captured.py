"""What a user's functions take from the rest of their file: helpers, constants and data."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from inspect import iscode, isfunction, ismodule
from numbers import Number
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.compiled.linking import digest
from dmcmc_cli.models.user.user_file import UserFile

LIBRARIES = {"numpy", "scipy", "numba", *sys.stdlib_module_names}  # No user edits these.
FUNCTIONS = ("log_target", "observables", "gradient", "neighbors", "proposal")


def captured(file: UserFile, *names: str) -> dict[str, Any]:
    """These globals, and all that they use. A function's defaults and cells get a name too."""
    own, waiting = vars(file.module), list(names)
    found: dict[str, Any] = {}
    while waiting:
        if (name := waiting.pop()) in found or name not in own:
            continue
        found[name] = own[name]
        if function := _own_function(file, own[name]):
            waiting += _names_in(function.__code__)
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            found[f"{name}()"] = (*(function.__defaults__ or ()), *cells)
    return found


def _own_function(file: UserFile, value: Any) -> Any:
    """It may have been given to numba already."""
    function = vars(value).get("py_func") if hasattr(type(value), "get_overload") else value
    return function if isfunction(function) and function.__globals__ is vars(file.module) else None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(iscode, code.co_consts):
        yield from _names_in(inner)


def identity(file: UserFile, name: str) -> str | None:
    """Text that changes whenever the function's machine code might, if we can be sure of that."""

    def text(value: Any) -> str:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return digest(value)
        if isinstance(value, list | tuple | dict):
            items = value.items() if isinstance(value, dict) else value
            return f"{getattr(value, '_fields', type(value))}({','.join(map(text, items))})"
        if value is None or isinstance(value, int | float | complex | str | np.number | np.bool):
            return repr(value)
        if isinstance(value, np.ufunc):
            return f"ufunc {value.__name__}"
        home = value.__name__ if ismodule(value) else callable(value) and value.__module__
        if str(home).partition(".")[0] in LIBRARIES and "__name__" in dir(value):
            return f"{home} {value.__name__}"
        raise LookupError

    def line_or_text(value: Any) -> str:
        function = _own_function(file, value)
        return f"line {function.__code__.co_firstlineno}" if function else text(value)

    with suppress(LookupError):
        used = {key: line_or_text(value) for key, value in captured(file, name).items()}
        return f"{file.module.__name__} {np.__version__} {used}"
    return None


def checksums(file: UserFile) -> dict[str, float]:
    """Of each number or table that the model uses. Unlike a hash, it can allow for rounding.

    It must be taken before the functions are called, since they may fill tables of their own.
    """
    sums: dict[str, float] = {}

    def add(name: str, value: Any) -> None:
        if isinstance(value, dict | pd.DataFrame) and len(value.keys()) < 1000:
            for key, part in value.items():
                add(f"{name}[{key!r}]", part)
        elif isinstance(value, np.ndarray | pd.Series | list | tuple | Number):
            with suppress(TypeError, ValueError, OverflowError):
                numbers = np.nan_to_num(
                    np.arcsinh(np.asarray(value, float).ravel()), False, 1, 2, 3
                )
                sums[name] = float(numbers @ np.cos(np.arange(numbers.size)))

    for name, value in captured(file, *FUNCTIONS).items():
        add(name, value)
    return sums
