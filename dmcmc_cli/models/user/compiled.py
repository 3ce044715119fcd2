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
from dmcmc_cli.inference.backend import COMPILED
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.neighborhoods import NO_MOVE, Density, DensityWalk
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.state import discrete_only
from dmcmc_cli.models.box import MOST_OBSERVED, BoxModel, arrangements, density_costs, whole_numbers
from dmcmc_cli.models.user.compiling import address_of, jitted
from dmcmc_cli.models.user.plain import observable_names
from dmcmc_cli.models.user.state_graph import observed
from dmcmc_cli.models.user.user_file import ModelError, UserFile, shown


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


class CompiledPython(BoxModel):
    def __init__(
        self, file: UserFile, low: Any, high: Any, neighborhood: NeighborhoodSettings
    ) -> None:
        file.function("log_target")
        self.file = file
        initial = vars(file.module).get("initial")
        super().__init__(
            *_bounds(low, high, initial, neighborhood.kind, file), neighborhood, wide=True
        )
        self.initial = self._checked_start(self.low if initial is None else np.ravel(initial))
        self.observables = self.variables[:MOST_OBSERVED]
        if file.has("observables"):
            self.observables = observable_names(file, self.initial.copy())
        if self.log_target(self.initial) != self.log_target(self.initial):
            raise file.broken(
                "log_target", "it gives different values for one state. It must be repeatable"
            )
        self.readings = self.readings._replace(observables=self.observables)
        self.description = [
            f"{len(self.low):,} integer variables; the start is possible, and its value repeats"
        ]
        self._compile()

    def _compile(self) -> None:
        n, file = len(self.low), self.file
        self.density_address, fast = address_of(
            lambda: _compiled_density(file, n),
            OfState(self._plain_density),
            f"{file.name}: log_target",
        )
        self.observer_address, observes_fast = 0, True
        if file.has("observables"):
            self.observer_address, observes_fast = address_of(
                lambda: _compiled_observer(file, n, tuple(self.observables)),
                OfState(self._plain_observer),
                f"{file.name}: observables",
            )
        self.calls_python = not (fast and observes_fast)

    def moves(self, tuning: Tuning) -> Moves:
        """The same whether or not the user's code compiled, so that the draws are too."""
        costs = density_costs(self)
        return self.box_moves(
            costs._replace(observe=300.0 + costs.ratio) if self.observer_address else costs,
            backend=COMPILED._replace(holds_gil=self.calls_python),
            rugged=True,
            least_visits=0,  # The user's code may take any time at all.
            log_reference_mass=None,  # Some states may be impossible.
        )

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

    def raise_fault(self, state: Any) -> None:
        if state.density.fault.found:
            x = state.density.faulty_state
            self.fingerprint(x)  # In plain Python it fails again, with a line to name.
            raise self.file.broken(
                "log_target", f"compiled, it fails at {shown(x)}. Look for an integer overflow"
            )

    def fingerprint(self, x: Array) -> list[float]:
        values = [self.log_target(x)]
        return values + (
            observed(self.file, x.copy(), self.observables) if self.observer_address else []
        )

    def log_target(self, x: Array) -> float:
        return self.file.log_density("log_target", x.astype(np.int64))

    def walk(self, x: Array) -> DensityWalk:
        exchange = np.zeros(len(x) + len(self.observables), np.int64)
        returned, addresses = (
            exchange[len(x) :].view(float),
            (self.density_address, self.observer_address),
        )
        density = UserDensity(*addresses, exchange, returned, Fault(), x.copy())
        return DensityWalk(*discrete_only(x), self.edits, density)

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
            y, moves = x.copy(), rng.integers(max(1, self.edits.count_moves()), size=2)
            count = 1 + (trades and rng.random() < 0.5)
            edits = [self.edits.edit(y, move) for move in moves[:count]]
            if NO_MOVE not in edits and self._is_possible(y):
                x = y
        return x

    def _is_possible(self, x: Array) -> bool:
        """Asks the compiled code. If that fails, plain Python does too, with a line to name."""
        value = call_on_state(self.density_address, x.copy())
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
