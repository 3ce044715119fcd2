"""A model that gives only `log_target` of an integer array. It is compiled, and moves in a box."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError, ModelError
from dmcmc_cli.inference.backend import COMPILED
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.kernels.bursts import BlindBursts, Bursts
from dmcmc_cli.inference.modes.space import SiteSpace
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.neighborhoods import NO_MOVE, DensityWalk
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.state import discrete_only
from dmcmc_cli.models.box import (
    MOST_OBSERVED,
    PLAIN_CALL_COST,
    BoxModel,
    arrangements,
    density_costs,
    whole_numbers,
)
from dmcmc_cli.models.user.compiling import agree
from dmcmc_cli.models.user.density import UserCode, UserDensity, read_all
from dmcmc_cli.models.user.plain import observable_names
from dmcmc_cli.models.user.state_graph import observed
from dmcmc_cli.models.user.user_file import UserFile, shown

MOST_PLAIN_STATES = 2**15  # Plain Python lists as many in the time that compiling would take.
MOST_SPARE_CALLS = 10**6  # in wait for a rare mode, since the user's code may be slow
FIRST_STRIDES, LEAST_STRIDE = 16, 8  # across the box; and in values
TRIALS = 64  # states of each of two kinds, at which compiled code must agree with Python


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
        self.cost_of_a_state = PLAIN_CALL_COST

    @cached_property
    def code(self) -> UserCode:
        """Compiled only when it is first needed, which for a small space is never."""
        rng = np.random.default_rng(0)
        near = list(islice(self._wander(rng, self._is_possible_in_python), 0, 4 * TRIALS, 4))
        if self.neighborhood.kind == "swap":
            far = [rng.permutation(self.initial) for _ in range(TRIALS)]
        else:
            far = [self.low, self.box.high, *map(super().dispersed_start, [rng] * TRIALS)]
        with np.errstate(all="ignore"):
            return UserCode(self.file, self.observables, np.array([*near, *far]))

    def moves(self, tuning: Tuning) -> Moves:
        """The same whether or not the user's code compiled, so that the draws are too."""
        costs = density_costs(self)
        moves = self.box_moves(
            {"bursts": np.array(False)} | tuning,
            costs._replace(observe=300.0 + costs.ratio) if self.code.observer_address else costs,
            backend=COMPILED._replace(holds_gil=self.code.calls_python),
            rugged=True,
            log_reference_mass=None,  # Some states may be impossible.
        )
        return replace(moves, least_visits=min(moves.least_visits, MOST_SPARE_CALLS))

    def bursts(self, tries: int) -> Bursts:
        return BlindBursts.of(tries, self.edits.fan, Graph.none())

    def site_space(self) -> SiteSpace:
        return super().site_space()._replace(has_walls=True)

    def walk(self, x: Array) -> DensityWalk:
        return DensityWalk(*discrete_only(x), self.edits, self.code.density())

    def raise_fault(self, state: Any) -> None:
        self._raise_fault_of(state.density)
        x, code = state.x, self.code
        if not code.calls_python and not agree(code.log_target(x), self.log_target(x)):
            raise self._differs_at(x)

    def _raise_fault_of(self, density: UserDensity) -> None:
        if density.fault.found:
            self.fingerprint(density.faulty_state)  # Python fails again, with a line to name.
            raise self._differs_at(density.faulty_state)

    def _differs_at(self, x: Array) -> ModelError:
        return self.file.broken(
            "log_target",
            f"compiled, it fails or gives another value at {shown(x)}. Look for an integer "
            "overflow, or an integer raised to a negative power",
        )

    def fingerprint(self, x: Array) -> list[float]:
        """Its readings, by plain Python."""
        if (log_target := self.log_target(x)) == -math.inf or not self.file.has("observables"):
            return [log_target, *np.resize(x, len(self.observables)).tolist()]
        return [log_target, *observed(self.file, x.copy(), self.observables)]

    def log_target(self, x: Array) -> float:
        return self.file.log_density("log_target", x.astype(np.int64))

    def readings_of(self, xs: Array) -> Floats:
        """Compiled code can go where Python cannot: to it, math.log(0) is -inf."""
        if self.log_n_states(math.inf) <= math.log(MOST_PLAIN_STATES + 0.5):
            with suppress(ModelError), np.errstate(all="ignore"):
                return np.array([self.fingerprint(x) for x in xs])
        density, out = self.code.density(), np.zeros((len(xs), 1 + len(self.observables)))
        read_all(density, np.ascontiguousarray(xs), out)
        self._raise_fault_of(density)
        return out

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
        """Anywhere in the box; or if that is impossible, as far as a random walk gets."""
        if self.neighborhood.kind != "swap":
            x = super().dispersed_start(rng)
            if self.code.log_target(x) > -math.inf:
                return self._uphill(x) if self.neighborhood.kind == "step" else x
        steps = min(100 + 4 * len(self.low), 2000) + int(rng.integers(2))
        return next(islice(self._wander(rng, self._is_possible), steps, None))

    def _uphill(self, x: Array) -> Array:
        """By strides that halve, since from far out in a wide box short steps may never arrive."""
        here, stride = self.code.log_target(x), int(self.sizes.max()) // FIRST_STRIDES
        while stride >= LEAST_STRIDE:
            for site, way in product(range(len(x)), (-stride, stride)):
                for _ in range(FIRST_STRIDES):
                    y = x.copy()
                    y[site] = np.clip(x[site] + way, self.low[site], self.box.high[site])
                    if not (there := self.code.log_target(y)) > here:
                        break
                    x, here = y, there
            stride //= 2
        return x

    def _wander(
        self, rng: np.random.Generator, is_possible: Callable[[Array], bool]
    ) -> Iterator[Array]:
        """A random walk over possible states, which keeps whatever the moves conserve."""
        x, trades = self.initial.copy(), self.neighborhood.kind == "flip_swap"
        while True:
            yield x
            y, moves = x.copy(), rng.integers(max(1, self.edits.count_moves()), size=2)
            count = 1 + (trades and rng.random() < 0.5)
            edits = [self.edits.edit(y, move) for move in moves[:count]]
            if NO_MOVE not in edits and is_possible(y):
                x = y

    def _is_possible(self, x: Array) -> bool:
        """Asks the compiled code. If that fails, plain Python does too, with a line to name."""
        value = self.code.log_target(x)
        return (value if value < math.inf else self.log_target(x)) > -math.inf

    def _is_possible_in_python(self, x: Array) -> bool:
        with suppress(ModelError), np.errstate(all="ignore"):
            return self.log_target(x) > -math.inf
        return False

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
