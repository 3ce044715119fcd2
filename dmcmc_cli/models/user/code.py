"""Addresses for the functions of a user's file, which a `UserDensity` calls.

Each is compiled if that gives what Python gives at some trial states, and is else called back. A
vectorised file is written for a library of arrays, so its `log_target` is always called back.
"""

import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba import literal_unroll
from numba.extending import overload

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled.callbacks import OfState, call_on_state
from dmcmc_cli.errors import ModelError, NotANumber
from dmcmc_cli.models.user.compiling import agree, compiled_address, one_number, python_address
from dmcmc_cli.models.user.density import (
    FAILED,
    UNDEFINED,
    Addresses,
    Memory,
    UserDensity,
    lay_out,
)
from dmcmc_cli.models.user.functions import Functions
from dmcmc_cli.models.user.user_file import shown

MOST_ENTRIES = 2**22  # of the neighbours in one call
SIGNATURE = "float64(CPointer(int64))"


class UserCode:
    def __init__(self, functions: Functions, edits: Any, trials: Array) -> None:
        self.functions, self.edits, self.n = functions, edits, trials.shape[1]
        file, names = functions.file, functions.observable_names
        self.asked = self.n + len(functions.theta)
        returned = (
            len(names),
            self.n * functions.has_gradient,
            edits.count_moves() * file.is_vectorized,
        )
        self.size, self.calls_python = self.asked + max(returned), file.is_vectorized
        self._scratch = threading.local()
        self._view = cache(self._new_view)
        log_target = self._address("log_target", _log_target, self._log_target, trials)
        possible = [x for x in trials if -math.inf < self._reply(log_target, x)[0] < math.inf]
        observables = gradient = neighbours = 0
        if file.has("observables"):
            wrap = partial(_observables, tuple(names))
            observables = self._address("observables", wrap, self._observables, possible)
        if functions.has_gradient:
            gradient = self._address("gradient", _gradient, self._gradient, possible)
        if file.is_vectorized:
            neighbours = self._called_back(self.weigh_neighbours)
        self.addresses = Addresses(log_target, observables, gradient, neighbours)

    def density(self, theta: Floats) -> UserDensity:
        exchange, states = np.zeros(self.size, np.int64), np.zeros((2, self.asked), np.int64)
        returned = exchange[self.asked :].view(float)
        return UserDensity(
            self.addresses, theta.view(np.int64), exchange, returned, Memory(), *states
        )

    def log_target(self, x: Array, theta: Floats | None = None) -> float:
        """NaN where the user's code fails."""
        return float(self._reply(self.addresses.log_target, x, theta)[0])

    def _reply(self, address: int, x: Array, theta: Floats | None = None) -> Floats:
        exchange = np.zeros(self.size, np.int64)
        exchange[: self.n] = x
        exchange[self.n : self.asked].view(float)[:] = (
            self.functions.theta if theta is None else theta
        )
        value = call_on_state(address, exchange)
        return np.append(math.nan if value == FAILED else value, exchange[self.asked :].view(float))

    def _address(self, name: str, wrap: Any, plain: Any, trials: Sequence[Array] | Array) -> int:
        python, file = self._called_back(plain), self.functions.file
        if name == "log_target" and file.is_vectorized:
            return python

        def difference(compiled: int) -> str | None:
            thetas = self.functions.thetas_near_start(len(trials))
            for state in zip(trials, thetas):
                if not agree(self._reply(compiled, *state), self._reply(python, *state)):
                    return shown(state[0])
            return None

        layout = self.n, self.asked, self.size, self.functions.takes_theta(name)
        address = compiled_address(file, name, partial(wrap, *layout), difference)
        self.calls_python |= address is None
        return address or python

    # In plain Python

    def _called_back(self, function: Callable[[Ints, Floats, Floats], float]) -> int:
        def callback(address: int) -> float:
            x, theta, out = self._view(address)
            try:
                with np.errstate(all="ignore"):
                    return function(x.copy(), theta, out)
            except ModelError as error:
                return UNDEFINED if isinstance(error, NotANumber) else FAILED

        return python_address(OfState(callback))

    def _new_view(self, address: int) -> tuple[Ints, Floats, Floats]:
        exchange = np.ctypeslib.as_array((ctypes.c_int64 * self.size).from_address(address))
        x, theta, out = np.split(exchange, [self.n, self.asked])
        return x, theta.view(float), out.view(float)

    def _log_target(self, x: Ints, theta: Floats, out: Floats) -> float:
        return self.functions.log_target(x, theta)

    def _observables(self, x: Ints, theta: Floats, out: Floats) -> float:
        values = self.functions.observables(x, theta)
        out[: len(values)] = values
        return 0.0

    def _gradient(self, x: Ints, theta: Floats, out: Floats) -> float:
        out[: self.n] = self.functions.gradient(x, theta)
        return 0.0

    def weigh_neighbours(self, x: Ints, theta: Floats, out: Floats) -> float:
        count, own = self.edits.count_moves(), vars(self._scratch)
        if not own:  # Fresh memory would cost as much as many a model does.
            rows = np.empty((min(count, MOST_ENTRIES // self.n + 1), self.n), np.int64)
            own["room"] = rows, np.empty(len(rows), np.int64)
            own["lay_out"] = lay_out.compiled_for(self.edits, x, 0, *own["room"])
        rows, moves = own["room"]
        out[:count] = -math.inf
        for first in range(0, count, len(rows)):
            if used := own["lay_out"](self.edits, x, first, rows, moves):
                out[moves[:used]] = self.functions.log_targets(rows[:used], theta)
        return 0.0


# Compiled. An exchange holds n integers, then reals up to `asked`, and then room up to `size`.


def _on_exchange(function: Any, n: int, asked: int, takes_theta: bool) -> Any:
    def with_theta(exchange: Ints) -> Any:
        return function(exchange[:n], exchange[n:asked].view(np.float64))

    call = with_theta if takes_theta else lambda exchange: function(exchange[:n])
    call.__qualname__ += function.__qualname__
    return numba.njit(call)


def _log_target(n: int, asked: int, size: int, takes_theta: bool, function: Any) -> Any:
    call = _on_exchange(function, n, asked, takes_theta)

    def log_target(pointer: Any) -> float:
        try:
            value = one_number(call(numba.carray(pointer, size)))
        except Exception:
            return FAILED
        return value if value < math.inf else UNDEFINED

    return SIGNATURE, log_target


def _observables(
    names: tuple[str, ...], n: int, asked: int, size: int, takes_theta: bool, function: Any
) -> Any:
    call, count = _on_exchange(function, n, asked, takes_theta), len(names)

    def observables(pointer: Any) -> float:
        exchange = numba.carray(pointer, size)
        out = exchange[asked : asked + count].view(np.float64)
        try:
            _write(call(exchange), names, out)
        except Exception:
            return FAILED
        return 0.0 * out.sum()

    return SIGNATURE, observables


def _write(values: Any, names: tuple[str, ...], out: Floats) -> None:
    raise NotImplementedError


@overload(_write, strict=False)
def _(values: Any, names: Any, out: Any) -> Any:
    def by_name(values: Any, names: Any, out: Any) -> None:
        for i in range(len(out)):
            out[i] = values[names[i]]

    def in_order(values: Any, names: Any, out: Any) -> None:
        """To numba, a dict with values of several types is a tuple."""
        i = 0
        for value in literal_unroll(values.values()):
            out[i] = value
            i += 1  # noqa: SIM113

    is_mixed = isinstance(values, numba.types.LiteralStrKeyDict)
    return in_order if is_mixed and len(values.fields) == len(names) else by_name


def _gradient(n: int, asked: int, size: int, takes_theta: bool, function: Any) -> Any:
    call = _on_exchange(function, n, asked, takes_theta)

    def gradient(pointer: Any) -> float:
        exchange = numba.carray(pointer, size)
        out = exchange[asked:].view(np.float64)
        try:
            slopes = np.asarray(call(exchange)).ravel()
        except Exception:
            return FAILED
        if len(slopes) != n:
            return FAILED
        for i in range(n):
            out[i] = 0.0 if math.isnan(slopes[i]) else slopes[i]
        return 0.0

    return SIGNATURE, gradient
