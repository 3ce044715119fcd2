"""A user's `log_target` and `observables` of an integer array, as compiled code calls them."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, entry_point
from dmcmc_cli.compiled.callbacks import OfState, call_on_state
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.errors import ModelError
from dmcmc_cli.inference.neighborhoods import Density
from dmcmc_cli.models.user.compiling import address_of, agree, jitted
from dmcmc_cli.models.user.state_graph import observed
from dmcmc_cli.models.user.user_file import UserFile, shown


class Fault(Record):
    found: bool = False


class UserDensity(Density):
    """The user's code sees a copy of the state, so it cannot disturb the chain.

    `exchange` holds that copy, followed by room for the observables that come back.
    """

    density_address: int
    observer_address: int  # 0 for the default observables
    exchange: Ints
    returned: Floats
    fault: Fault
    faulty_state: Ints

    def ask(self, address: int, x: Ints) -> float:
        copy(self.exchange[: len(x)], x)
        value = call_on_state(address, self.exchange)
        if value < math.inf:
            return value
        if not self.fault.found:
            self.fault.found = True
            copy(self.faulty_state, x)
        return -math.inf

    def log_density(self, x: Ints) -> float:
        return self.ask(self.density_address, x)

    def measure(self, x: Ints, out: Floats) -> None:
        if self.observer_address:
            self.ask(self.observer_address, x)
            copy(out, self.returned)
        else:
            copy(out, x)


@entry_point
def read_all(density: UserDensity, xs: Ints, out: Floats) -> None:
    for row in range(len(xs)):
        out[row, 0] = density.log_density(xs[row])
        if out[row, 0] > -math.inf:
            density.measure(xs[row], out[row][1:])


class UserCode:
    """Compiled where that gives what Python gives at the `trials`, and else called back."""

    def __init__(self, file: UserFile, names: Sequence[str], trials: Array) -> None:
        self.file, self.names, self.n = file, tuple(names), trials.shape[1]
        self.density_address, is_fast = self._address("log_target", trials)
        self.observer_address, observes_fast = 0, True
        if file.has("observables"):
            possible = [x for x in trials if self.log_target(x) > -math.inf]
            self.observer_address, observes_fast = self._address("observables", possible)
        self.calls_python = not (is_fast and observes_fast)

    def density(self) -> UserDensity:
        exchange = np.zeros(self.n + len(self.names), np.int64)
        addresses, returned = (self.density_address, self.observer_address), exchange[self.n :]
        blank = np.zeros(self.n, np.int64)
        return UserDensity(*addresses, exchange, returned.view(float), Fault(), blank)

    def log_target(self, x: Array) -> float:
        """NaN where the user's code fails."""
        return float(self._reply(self.density_address, x)[0])

    def _reply(self, address: int, x: Array) -> Floats:
        exchange = np.append(x, np.zeros(len(self.names), np.int64))
        return np.append(call_on_state(address, exchange), exchange[self.n :].view(float))

    def _address(self, name: str, trials: Any) -> tuple[int, bool]:
        is_density = name == "log_target"
        plain = OfState(self._plain_density if is_density else self._plain_observer)

        def difference(compiled: int, python: int) -> str | None:
            for x in trials:
                if not agree(self._reply(compiled, x), self._reply(python, x)):
                    return shown(x)
            return None

        compile_it = self._compiled_density if is_density else self._compiled_observer
        return address_of(compile_it, plain, difference, f"{self.file.name}: {name}")

    def _view(self, address: int) -> Ints:
        size = self.n + len(self.names)
        return np.ctypeslib.as_array((ctypes.c_int64 * size).from_address(address))

    def _plain_density(self, address: int) -> float:
        try:
            return self.file.log_density("log_target", self._view(address)[: self.n].copy())
        except ModelError:
            return math.nan

    def _plain_observer(self, address: int) -> float:
        x, out = np.split(self._view(address), [self.n])
        try:
            out.view(float)[:] = observed(self.file, x, self.names)
        except ModelError:
            return math.nan
        return 0.0

    def _compiled_density(self) -> Callable[..., float]:
        log_target, n = jitted(self.file, "log_target"), self.n

        @numba.cfunc("float64(CPointer(int64))")
        def density(pointer: Any) -> float:
            try:
                return _one_number(log_target(numba.carray(pointer, n)))
            except Exception:
                return math.nan

        return density

    def _compiled_observer(self) -> Callable[..., float]:
        observables, n, names = jitted(self.file, "observables"), self.n, self.names
        count = len(names)

        @numba.cfunc("float64(CPointer(int64))")
        def observer(pointer: Any) -> float:
            exchange = numba.carray(pointer, n + count)
            out = exchange[n:].view(np.float64)
            try:
                values = observables(exchange[:n])
                for i in range(count):
                    out[i] = values[names[i]]
            except Exception:
                return math.nan
            return 0.0 * out.sum()

        return observer


def _one_number(value: Any) -> float:
    """With one variable, a formula in `x` gives an array of one element."""
    raise NotImplementedError


@overload(_one_number, strict=False)
def _(value: Any) -> Any:
    is_array = isinstance(value, numba.types.Array)
    return (lambda value: value.item()) if is_array else (lambda value: value)
