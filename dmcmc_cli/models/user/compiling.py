"""Compile a user's functions, and hand compiled code their addresses.

What numba cannot compile is called back in plain Python instead, which is slow but right.
"""

import ctypes
import logging
import math
import warnings
from collections import namedtuple
from collections.abc import Callable
from inspect import isfunction
from operator import getitem
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import overload

from dmcmc_cli.compiled.callbacks import OfNumber, call_on_number
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.balancing import LIMIT, OwnBalancing
from dmcmc_cli.inference.settings import OwnFunction
from dmcmc_cli.models.user.user_file import UserFile, as_number
from dmcmc_cli.timing import compiling

log = logging.getLogger(__name__)
_in_use: list[Any] = []  # Compiled code holds only an address, which keeps nothing alive.


def jitted(file: UserFile, name: str) -> Any:
    """A copy of a function, in a copy of its module where every function is compiled on call."""
    own = vars(file.module)
    space = dict(own)
    for key, value in own.items():
        if isfunction(value) and value.__globals__ is own:
            copy = FunctionType(value.__code__, space, key, value.__defaults__, value.__closure__)
            space[key] = numba.njit(copy, boundscheck=True, error_model="numpy")
        elif not key.startswith("__"):
            space[key] = _constant(value)
    return space[name]


def _constant(value: Any) -> Any:
    """numba takes arrays and tuples as globals, but neither lists nor dicts."""
    if isinstance(value, dict) and value and all(str(key).isidentifier() for key in value):
        fields = namedtuple("Params", value, rename=True)  # type: ignore[misc]
        return fields(*map(_constant, value.values()))
    if isinstance(value, list):
        try:
            return array if (array := np.array(value)).dtype.kind in "fiub" else value
        except ValueError:
            return value
    return value


@overload(getitem, prefer_literal=True, strict=False)
def _params_by_key(params: Any, key: Any) -> Any:
    is_params = isinstance(params, numba.types.BaseNamedTuple) and params.name.startswith("Params")
    if is_params and getattr(key, "literal_value", None) in params.fields:
        index = params.fields.index(key.literal_value)
        return lambda params, key: params[index]
    return None


def agree(compiled: Any, python: Any) -> bool:
    """Single precision may round differently, but never by enough to move a probability.

    Where Python fails, its first value is NaN, and there is nothing to compare.
    """
    compiled, python = np.atleast_1d(compiled, python)
    room = np.minimum(1e-7 + 1e-5 * np.abs(python), 1e-3 + 1e-12 * np.abs(python))
    with np.errstate(invalid="ignore"):
        is_near = (compiled == python) | (np.abs(compiled - python) < room)
    return bool(np.isnan(python[0]) or is_near.all())


def address_of(
    compile_it: Callable[[], Any],
    plain: Any,
    difference: Callable[[int, int], str | None],
    what: str,
) -> tuple[int, bool]:
    """The address of what `compile_it` gives, or else of `plain`; and whether it is compiled.

    numba is not quite Python: to it 2 ** -1 is 0. So `difference` is given both addresses, and
    names any argument at which they disagree.
    """
    python = _kept_address(plain)
    try:
        if numba.config.DISABLE_JIT:
            raise NotImplementedError("NUMBA_DISABLE_JIT is set")
        with compiling(), warnings.catch_warnings(action="ignore"):
            _in_use.append(function := compile_it())
    except (NumbaError, UnsupportedBytecodeError, NotImplementedError) as error:
        lines = [line for line in str(error).splitlines() if line.strip()]
        said = next((line for line in lines if "Failed in nopython" not in line), "")
        reason = f"numba says: {said:.200}"
    else:
        compiled = _kept_address(function.ctypes)
        if (where := difference(compiled, python)) is None:
            return compiled, True
        reason = f"Compiled, it gives another value at {where}."
    log.warning(f"{what} runs as plain Python, which is slow. {reason}")
    return python, False


def _kept_address(function: Any) -> int:
    _in_use.append(function)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def own_balancing(setting: OwnFunction) -> OwnBalancing:
    file, name = UserFile(setting.file, {}), setting.function
    file.function(name)
    ratios = np.exp(np.sinh(np.linspace(-1, 1, 201) * math.asinh(LIMIT))).tolist()
    for t in ratios:
        if not 0 <= (value := file.call(name, t, as_number)) < 1e300:
            raise InputError(
                f"{file.name}: {name}({t:.6g}) is {value}. A balancing function must be finite "
                f"and not negative, for t from e^-{LIMIT:.0f} to e^{LIMIT:.0f}."
            )

    def compile_it() -> Any:
        g = jitted(file, name)
        return numba.cfunc("float64(float64)")(lambda t: g(t))

    def difference(*addresses: int) -> str | None:
        values = ([call_on_number(address, t) for address in addresses] for t in ratios)
        return next((f"{t:.6g}" for t, pair in zip(ratios, values) if not agree(*pair)), None)

    plain = OfNumber(lambda t: file.call(name, t, as_number))
    return OwnBalancing(address_of(compile_it, plain, difference, f"{file.name}: {name}")[0])
