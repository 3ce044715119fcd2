"""Compile a user's functions, keep the code on disk, and hand out its address.

What numba cannot compile is called back in plain Python instead, which is slow but right.
"""

import ctypes
import hashlib
import logging
import math
import warnings
from collections import namedtuple
from collections.abc import Callable
from functools import partial
from importlib import import_module
from inspect import isfunction
from operator import getitem
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.extending import overload, overload_method

from dmcmc_cli.compiled import cache
from dmcmc_cli.compiled.callbacks import OfNumber, call_on_number
from dmcmc_cli.compiled.linking import by_name, linked
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.balancing import LIMIT, OwnBalancing
from dmcmc_cli.inference.settings import OwnFunction
from dmcmc_cli.models.user.captured import captured, identity
from dmcmc_cli.models.user.user_file import UserFile, as_number
from dmcmc_cli.timing import compiling

log = logging.getLogger(__name__)
_in_use: list[Any] = []  # Compiled code holds only an address, which keeps nothing alive.
_loaded: dict[str, CompileResult] = {}


def compiled_address(
    file: UserFile, name: str, wrap: partial[Any], difference: Callable[[int], str | None]
) -> int | None:
    """Of the `numba.cfunc` that `wrap` puts around one of the file's functions.

    numba is not quite Python: to it 2 ** -1 is 0. So `difference` is given the address, and names
    any argument at which the two disagree. There is then none, as when compiling fails.
    """
    try:
        if numba.config.DISABLE_JIT:
            raise NotImplementedError("NUMBA_DISABLE_JIT is set")
        with compiling(), by_name(), warnings.catch_warnings(action="ignore"):
            _in_use.append(result := _loaded_or_compiled(file, name, wrap))
            address = result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)
    except Exception as error:  # On code that it does not support, numba may raise anything.
        lines = [line.strip(" >") for line in str(error).splitlines() if line.strip()]
        said, *rest = [line for line in lines if "Failed in nopython" not in line] or [""]
        said += f" {rest[0]}" if said.endswith(":") and rest else ""
        reason = f"numba says: {said:.200}"
    else:
        if (where := difference(address)) is None:
            return address
        reason = f"Compiled, it gives another value at {where}."
    log.warning(f"{file.name}: {name} runs as plain Python, which is slow. {reason}")
    return None


def python_address(callback: Any) -> int:
    _in_use.append(callback)
    return ctypes.cast(callback, ctypes.c_void_p).value or 0


def _loaded_or_compiled(file: UserFile, name: str, wrap: partial[Any]) -> CompileResult:
    known = identity(file, name)
    key = f"{known}{name}{wrap.func.__name__}{wrap.args}"
    constants = {used: _constant(value) for used, value in captured(file, name).items()}
    if known and (stored := _loaded.get(key) or cache.load(key)):
        return _loaded.setdefault(key, stored)
    log.info(f"Compiling {name} of {file.name}.")
    import_module("dmcmc_cli.models.user.numpy_extras")
    # Code from two processes may meet in a third, where only this tells their symbols apart.
    suffix = hashlib.sha256(key.encode()).hexdigest()[:16]
    signature, function = wrap(_jitted(file, constants, suffix)[name])
    function.__qualname__ += suffix
    result = numba.njit(signature, no_cfunc_wrapper=False)(function).overloads.popitem()[1]
    if known:
        cache.store(key, _loaded.setdefault(key, result), file.module.__name__)
    return result


def _jitted(file: UserFile, constants: dict[str, Any], suffix: str) -> dict[str, Any]:
    """A copy of the file's globals, in which every function is compiled when it is called."""
    own = vars(file.module)
    space = own | constants
    for key, value in constants.items():
        if isfunction(value) and value.__globals__ is own:
            copy = FunctionType(value.__code__, space, key, value.__defaults__, value.__closure__)
            copy.__qualname__ = f"{key}_{suffix}"
            space[key] = numba.njit(copy, boundscheck=True, error_model="numpy")
    return space


def _constant(value: Any) -> Any:
    """numba takes arrays and tuples as globals, but neither lists nor dicts."""
    if isinstance(value, dict) and all(str(key).isidentifier() for key in value):
        value = value or {"empty": 0}  # numba cannot call a method of an empty tuple.
        fields = namedtuple("Params", value, rename=True)  # type: ignore[misc]
        return fields(*map(_constant, value.values()))
    if type(value) is tuple:
        return tuple(map(_constant, value))
    if type(value) in (list, np.ndarray):
        try:
            return linked(array) if (array := np.asarray(value)).dtype.kind in "fiub" else value
        except ValueError:
            return value
    return value


def _is_params(kind: Any) -> bool:
    return isinstance(kind, numba.types.BaseNamedTuple) and kind.name.startswith("Params")


@overload(getitem, prefer_literal=True, strict=False)
def _params_by_key(params: Any, key: Any) -> Any:
    if _is_params(params) and getattr(key, "literal_value", None) in params.fields:
        index = params.fields.index(key.literal_value)
        return lambda params, key: params[index]
    return None


@overload_method(numba.types.BaseNamedTuple, "get", prefer_literal=True, strict=False)
def _params_get(params: Any, key: Any, default: Any) -> Any:
    if not (_is_params(params) and isinstance(key, numba.types.StringLiteral)):
        return None
    if key.literal_value not in params.fields:
        if any(field[0] == "_" for field in params.fields):  # It may be one that was renamed.
            return None
        return lambda params, key, default: default
    index = params.fields.index(key.literal_value)
    return lambda params, key, default: params[index]


def one_number(value: Any) -> float:
    """With one variable, a formula gives an array of one element. For compiled code only."""
    raise NotImplementedError


@overload(one_number, strict=False)
def _(value: Any) -> Any:
    is_array = isinstance(value, numba.types.Array)
    return (lambda value: value.item()) if is_array else (lambda value: value)


def agree(compiled: Any, python: Any) -> bool:
    """Single precision may round differently, but never by enough to move a probability.

    Where Python fails, its first value is NaN, and there is nothing to compare.
    """
    compiled, python = np.atleast_1d(compiled, python)
    room = np.minimum(1e-7 + 1e-5 * np.abs(python), 1e-3 + 1e-12 * np.abs(python))
    with np.errstate(invalid="ignore"):
        is_near = (compiled == python) | (np.abs(compiled - python) < room)
    return bool(np.isnan(python[0]) or is_near.all())


def own_balancing(setting: OwnFunction) -> OwnBalancing:
    file, name = UserFile(setting.file, {}), setting.function
    file.function(name)
    ratios = np.exp(np.sinh(np.linspace(-1, 1, 201) * math.asinh(LIMIT))).tolist()

    def g(t: float) -> float:
        return file.call(name, t, as_number)

    for t in ratios:
        if not 0 <= (value := g(t)) < 1e300:
            raise InputError(
                f"{file.name}: {name}({t:.6g}) is {value}. A balancing function must be finite "
                f"and not negative, for t from e^-{LIMIT:.0f} to e^{LIMIT:.0f}."
            )

    def difference(address: int) -> str | None:
        return next(
            (f"{t:.6g}" for t in ratios if not agree(call_on_number(address, t), g(t))), None
        )

    address = compiled_address(file, name, partial(_of_number), difference)
    return OwnBalancing(address or python_address(OfNumber(g)))


def _of_number(g: Any) -> tuple[str, Any]:
    return "float64(float64)", lambda t: g(t)
