"""A model that gives only `log_target` of an integer array. It is compiled, and moves in a box."""

import ctypes
import math
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record
from dmcmc_cli.compiled.callbacks import OfState, call_on_state
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.errors import InputError
from dmcmc_cli.mcmc.neighborhoods import NO_MOVE, DensityWalk, Model
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.mcmc.target import Costs
from dmcmc_cli.mcmc.walk import Position
from dmcmc_cli.targets.box import BoxTarget, arrangements, whole_numbers
from dmcmc_cli.targets.python.jit import address_of, jitted
from dmcmc_cli.targets.python.plain import observable_names
from dmcmc_cli.targets.python.state_graph import observed
from dmcmc_cli.targets.python.user_file import ModelError, UserFile, shown


class Fault(Record):
    found: bool = False


class UserModel(Model):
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

    def measure(self, x: Ints, log_target: float, out: Floats) -> None:
        if self.observer_address:
            self.ask(self.observer_address, x)
            copy(out, self.returned)
        else:
            copy(out, x)


class CompiledPython(BoxTarget):
    rugged = True
    knows_costs = False

    def __init__(
        self, file: UserFile, low: Any, high: Any, neighborhood: NeighborhoodSettings
    ) -> None:
        file.function("log_target")
        self.file = file
        initial = vars(file.module).get("initial")
        super().__init__(*_bounds(low, high, initial, neighborhood.kind, file), neighborhood)
        self.dtype = np.dtype(np.int64)
        self.blank_portrait = self.blank_portrait.astype(np.int64)
        self.initial = self._checked_start(self.low if initial is None else np.ravel(initial))
        self.observables = self.state_names[:100]
        if file.has("observables"):
            self.observables = observable_names(file, self.initial.copy())
        if self.log_target(self.initial) != self.log_target(self.initial):
            raise file.broken(
                "log_target", "it gives different values for one state. It must be repeatable"
            )
        self._compile()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compile()  # Addresses mean nothing in another process.

    def _compile(self) -> None:
        n, file = len(self.low), self.file
        self.density, fast = address_of(
            lambda: _compiled_density(file, n),
            OfState(self._plain_density),
            f"{file.name}: log_target",
        )
        self.observer, observes_fast = 0, True
        if file.has("observables"):
            self.observer, observes_fast = address_of(
                lambda: _compiled_observer(file, n, tuple(self.observables)),
                OfState(self._plain_observer),
                f"{file.name}: observables",
            )
        call = 20.0 + 5 * n if fast else 5000.0
        observe = 2.0 * n if not self.observer else 300.0 + call if observes_fast else 8000.0
        self.costs = Costs(call, call, call * self.most_moves, call, census=n, observe=observe)

    def _view(self, address: int) -> Ints:
        size = len(self.low) + len(self.observables)
        return np.ctypeslib.as_array((ctypes.c_int64 * size).from_address(address))

    def _plain_density(self, address: int) -> float:
        try:
            return self.log_target(self._view(address)[: len(self.low)])
        except ModelError:
            return math.nan

    def _plain_observer(self, address: int) -> float:
        x, out = np.split(self._view(address), [len(self.low)])
        try:
            out.view(float)[:] = observed(self.file, x, self.observables)
        except ModelError:
            return math.nan
        return 0.0

    def raise_fault(self, walk: Any) -> None:
        model = getattr(walk, "inner", walk).model
        if model.fault.found:
            x = model.faulty_state
            self.log_target(x)  # In plain Python it fails again, with a line to name.
            if self.observer:
                observed(self.file, x.copy(), self.observables)
            raise self.file.broken(
                "log_target", f"compiled, it fails at {shown(x)}. Look for an integer overflow"
            )

    def describe(self) -> list[str]:
        return [
            f"{len(self.low):,} integer variables; the start is possible, and its value repeats"
        ]

    def log_target(self, x: Array) -> float:
        return self.file.log_density("log_target", x.astype(np.int64))

    def basic_walk(self, x: Array) -> DensityWalk:
        exchange = np.zeros(len(x) + len(self.observables), np.int64)
        returned = exchange[len(x) :].view(float)
        model = UserModel(self.density, self.observer, exchange, returned, Fault(), x.copy())
        return DensityWalk(x, np.zeros(0), Position(), self.moves, model)

    def _checked_start(self, initial: Any) -> Array:
        try:
            return self.given_start(initial if np.size(initial) > 1 else initial[0])
        except ModelError:
            raise
        except InputError as error:
            raise InputError(
                str(error).replace("run.initial", f"{self.file.name}, `initial`")
            ) from None

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        """A random walk over possible states, which keeps whatever the moves conserve."""
        x, trades = self.initial.copy(), self.neighborhood.kind == "flip_swap"
        for _ in range(min(100 + 4 * len(x), 2000) + rng.integers(2)):
            y, moves = x.copy(), rng.integers(self.n_sites * self.moves.fan, size=2)
            count = 1 + (trades and rng.random() < 0.5)
            edits = [self.moves.edit(y, move) for move in moves[:count]]
            if NO_MOVE not in edits and self._is_possible(y):
                x = y
        return x

    def _is_possible(self, x: Array) -> bool:
        """Asks the compiled code. If that fails, plain Python does too, with a line to name."""
        value = call_on_state(self.density, x.copy())
        return (value if value < math.inf else self.log_target(x)) > -math.inf

    def log_n_states(self, most: float) -> float:
        if self.neighborhood.kind != "swap":
            return super().log_n_states(most)
        repeats = np.unique(self.initial, return_counts=True)[1]
        return math.lgamma(len(self.initial) + 1) - sum(math.lgamma(r + 1) for r in repeats)

    def states(self) -> Iterator[Array]:
        if self.neighborhood.kind != "swap":
            return super().states()
        return arrangements(self.initial)


def _bounds(low: Any, high: Any, initial: Any, kind: str, file: UserFile) -> tuple[Ints, Ints]:
    if low is None and high is None and kind in ("flip", "flip_swap"):
        low, high = 0, 1
    if kind == "swap" and initial is not None:
        low, high = np.min(initial), np.max(initial)
    if low is None or high is None:
        need = "`initial` in the file" if kind == "swap" else "target.low and target.high"
        raise InputError(f"{file.name}: the {kind} neighborhood needs {need}. Add them.")
    n = max(np.size(low), np.size(high), np.size(initial))
    try:
        low, high = whole_numbers(low, n), whole_numbers(high, n)
    except InputError:
        raise InputError(f"target.low, target.high: give whole numbers, one or {n} each.") from None
    if (low > high).any() or (kind.startswith("flip") and (high - low > 1).any()):
        need = "at most 1 below" if kind.startswith("flip") else "no more than"
        raise InputError(f"target.low: for {kind} it must be {need} target.high.")
    return low, high


def _one_number(value: Any) -> float:
    """With one variable, a formula in `x` gives an array of one element."""
    raise NotImplementedError


@overload(_one_number, strict=False)
def _(value: Any) -> Any:
    is_array = isinstance(value, numba.types.Array)
    return (lambda value: value.item()) if is_array else (lambda value: value)


def _compiled_density(file: UserFile, n: int) -> Any:
    log_target = jitted(file, "log_target")

    @numba.cfunc("float64(CPointer(int64))")
    def density(pointer: Any) -> float:
        try:
            return _one_number(log_target(numba.carray(pointer, n)))
        except Exception:
            return math.nan

    return density


def _compiled_observer(file: UserFile, n: int, names: tuple[str, ...]) -> Any:
    observables, count = jitted(file, "observables"), len(names)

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
