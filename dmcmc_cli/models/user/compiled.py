"""A model that gives only `log_target` of an integer array. It is compiled, and moves in a box."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError, ModelError, NotANumber, listing
from dmcmc_cli.inference.backend import COMPILED
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.modes.space import SiteSpace
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.state import Continuous, Position
from dmcmc_cli.models.box import (
    COORDINATE_MOVES,
    MOST_OBSERVED,
    PLAIN_CALL_COST,
    BoxModel,
    arrangements,
    density_costs,
    whole_numbers,
)
from dmcmc_cli.models.user.captured import checksums
from dmcmc_cli.models.user.code import UserCode
from dmcmc_cli.models.user.compiling import agree
from dmcmc_cli.models.user.density import FAR_FAULT, UserDensity, UserWalk, read_all
from dmcmc_cli.models.user.functions import Functions
from dmcmc_cli.models.user.gradient_check import gradient_fault
from dmcmc_cli.models.user.starts import climbed, strode_uphill, wandering
from dmcmc_cli.models.user.user_file import UserFile, shown

MOST_PLAIN_STATES = 2**15  # Plain Python lists as many in the time that compiling would take.
MOST_SPARE_CALLS = 10**6  # in wait for a rare mode, since the user's code may be slow
LEAST_GUIDED_SITES, MOST_SEARCHED_SITES = 8, 64
CORNER_SHARE, PEAK_SHARE = 0.2, 0.45  # of the starts of scouts
VECTORIZED_CALL = 1e4  # its cost, whatever the rows
TRIALS = 64  # states of each of two kinds, at which compiled code must agree with Python


class CompiledPython(BoxModel):
    def __init__(
        self, functions: Functions, low: Any, high: Any, neighborhood: NeighborhoodSettings
    ) -> None:
        self.functions, self.file = functions, (file := functions.file)
        self.checksums, initial = checksums(file), vars(file.module).get("initial")
        super().__init__(
            *_bounds(low, high, initial, neighborhood.kind, file), neighborhood, wide=True
        )
        self.variables = file.names(self.variables, functions.theta_names)
        self.initial = self._checked_start(self.low if initial is None else np.ravel(initial))
        if self.log_target(self.initial) != self.log_target(self.initial):
            raise file.broken(
                "log_target", "it gives different values for one state. It must be repeatable"
            )
        self.readings = self.readings._replace(
            observables=[*functions.theta_names, *self._observables()],
            has_quantiles=bool(functions.theta_names),
        )
        counted = f"{len(self.low):,} integer variable{'s' * (len(self.low) > 1)}"
        counted += f", and {listing(functions.theta_names)}" * bool(functions.theta_names)
        self.description = [f"{counted}; the start is possible, and its value repeats"]
        self.cost_of_a_state = PLAIN_CALL_COST
        if file.is_vectorized:
            theta = [functions.theta.copy()] * functions.takes_theta("log_target")
            file.require_separate_rows("log_target", np.array(self._near[::8]), *theta)
            self.description.append("vectorized: a row's value does not depend on the other rows")
        if functions.has_gradient and self._has_coordinates:
            with np.errstate(all="ignore"):
                fault = gradient_fault(functions, self.edits, self._near[::21], self.variables)
            self.notes = [fault] * bool(fault)
            self.description += ["gradient: it agrees with log_target"] * (not fault)

    def _observables(self) -> Sequence[str]:
        functions = self.functions
        if self.file.has("observables"):
            functions.name_observables(self.initial.copy())
        names = functions.observable_names
        for name in set(functions.theta_names).intersection([*names, *self.variables]):
            raise ModelError(
                f"{self.file.name}: {name!r} in `continuous` is taken. Choose another."
            )
        return names if self.file.has("observables") else self.variables[:MOST_OBSERVED]

    @property
    def _has_coordinates(self) -> bool:
        return self.neighborhood.kind in COORDINATE_MOVES

    @cached_property
    def _near(self) -> list[Array]:
        """Possible states, from the start on."""
        walk = self._wander(np.random.default_rng(0), self._is_possible_in_python)
        return list(islice(walk, 0, 4 * TRIALS, 4))

    @cached_property
    def _far(self) -> list[Array]:
        rng = np.random.default_rng(1)
        if self.neighborhood.kind == "swap":
            return [rng.permutation(self.initial) for _ in range(TRIALS)]
        return [self.low, self.box.high, *map(super().dispersed_start, [rng] * TRIALS)]

    @cached_property
    def _meets_walls(self) -> bool:
        return not all(map(self._is_possible_in_python, self._far))

    @cached_property
    def code(self) -> UserCode:
        """Compiled only when it is first needed, which for a small space is never."""
        with np.errstate(all="ignore"):
            return UserCode(self.functions, self.edits, np.array([*self._near, *self._far]))

    def moves(self, tuning: Tuning) -> Moves:
        """The same whether or not the user's code compiled, so that the draws are too."""
        return self.with_long_moves(self.short_moves(tuning), {"bursts": np.array(False)} | tuning)

    def short_moves(self, tuning: Tuning) -> Moves:
        moves = self.box_moves(
            {},
            self._costs(),
            backend=COMPILED._replace(holds_gil=self.code.calls_python),
            rugged=True,
            log_reference_mass=None,  # Some states may be impossible.
            searches_first=not self._scouts_first,
        )
        return replace(
            moves,
            methods=("multi_flip",) * self._is_guided + moves.methods,
            least_visits=min(moves.least_visits, MOST_SPARE_CALLS),
        )

    @property
    def _is_guided(self) -> bool:
        """Whether every move can be weighed for less than a call each."""
        is_offered = self.functions.has_gradient or self.file.is_vectorized
        return is_offered and self._has_coordinates and len(self.low) >= LEAST_GUIDED_SITES

    @property
    def _scouts_first(self) -> bool:
        """A search moves a site at a time, so it would take far longer than such a run does."""
        return self._is_guided and len(self.low) > MOST_SEARCHED_SITES and not self._meets_walls

    def _costs(self) -> Costs:
        costs, n, count = density_costs(self), len(self.low), self.edits.count_moves()
        call, guess = costs.ratio, costs.changed
        if self.file.is_vectorized:
            call, guess = VECTORIZED_CALL + call, VECTORIZED_CALL + count * (20.0 + 3 * n)
        return costs._replace(
            ratio=call,
            apply=float(n),
            changed=max(guess, costs.changed * (not self._has_coordinates)),
            restore=call,
            multi_flip=call + 10.0 * count + (2 * call if self.functions.has_gradient else guess),
            observe=300.0 + costs.ratio if self.file.has("observables") else costs.observe,
        )

    def site_space(self) -> SiteSpace:
        return super().site_space()._replace(has_walls=True)

    def walk(self, x: Array) -> UserWalk:
        theta = self.functions.theta.copy()
        return UserWalk(x, Continuous(theta), Position(), self.edits, self.code.density(theta))

    def raise_fault(self, state: Any) -> None:
        self._raise_fault_of(state.density)
        x, theta, code = state.x, state.continuous.values, self.code
        if code.calls_python:
            return
        with np.errstate(all="ignore"):
            if not agree(code.log_target(x, theta), self.functions.log_target(x.copy(), theta)):
                raise self._differs_at(x)

    def _raise_fault_of(self, density: UserDensity) -> None:
        """Python fails again, with a line to name."""
        if not (fault := density.memory.fault):
            return
        x, bits = np.split(density.faulty_state, [len(self.low)])
        density.memory.fault = 0
        with np.errstate(all="ignore"):
            if fault == FAR_FAULT:  # numba raises at an infinite matrix, where numpy gives NaN.
                with suppress(NotANumber):
                    self.functions.log_target(x.copy(), bits.view(float))
                return
            if self._read(x, theta := bits.view(float))[0] > -math.inf:
                if self.functions.has_gradient:
                    self.functions.gradient(x.copy(), theta)
                if self.file.is_vectorized:
                    self.code.weigh_neighbours(x, theta, density.returned)
        raise self._differs_at(x)

    def _differs_at(self, x: Array) -> ModelError:
        return self.file.broken(
            "log_target",
            f"compiled, it fails or gives another value at {shown(x)}. Look for an integer "
            "overflow, or an integer raised to a negative power",
        )

    def fingerprint(self, x: Array) -> list[float]:
        return self._read(x, self.functions.theta)

    def _read(self, x: Array, theta: Floats, log_target: float | None = None) -> list[float]:
        """Its readings, by plain Python."""
        if log_target is None:
            log_target = self.functions.log_target(x.astype(np.int64), theta)
        if log_target == -math.inf or not self.file.has("observables"):
            return [
                log_target,
                *theta,
                *np.resize(x, len(self.readings.observables) - len(theta)).tolist(),
            ]
        return [log_target, *theta, *self.functions.observables(x.copy(), theta)]

    def log_target(self, x: Array) -> float:
        return self.functions.log_target(x.astype(np.int64), self.functions.theta)

    def readings_of(self, xs: Array) -> Floats:
        """Compiled code can go where Python cannot: to it, math.log(0) is -inf."""
        theta, width = self.functions.theta, len(self.readings.observables)
        if self.file.is_vectorized:
            with np.errstate(all="ignore"):
                values = self.functions.log_targets(np.array(xs, np.int64, order="C"), theta)
                if self.file.has("observables"):
                    return np.array([self._read(x, theta, value) for x, value in zip(xs, values)])
            return np.column_stack([values, xs[:, :width]])
        if self.log_n_states(math.inf) <= math.log(MOST_PLAIN_STATES + 0.5):
            with suppress(ModelError), np.errstate(all="ignore"):
                return np.array([self.fingerprint(x) for x in xs])
        density, out = self.code.density(theta), np.zeros((len(xs), 1 + width))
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
            if self._scouts_first:
                x = self._scouts_start(x, rng.random())
            if self.code.log_target(x) > -math.inf:
                is_ordered = self.neighborhood.kind == "step"
                return strode_uphill(x, self.box, self.code.log_target) if is_ordered else x
        steps = min(100 + 4 * len(self.low), 2000) + int(rng.integers(2))
        return next(islice(self._wander(rng, self._is_possible), steps, None))

    def _scouts_start(self, x: Array, u: float) -> Array:
        """As a search's probes begin: at the extremes, at peaks, and at random."""
        if u < 2 * CORNER_SHARE:
            return np.array(self.low if u < CORNER_SHARE else self.box.high)
        return climbed(self.walk(x), self.code.log_target) if u > 1 - PEAK_SHARE else x

    def _wander(
        self, rng: np.random.Generator, is_possible: Callable[[Array], bool]
    ) -> Iterator[Array]:
        trades = self.neighborhood.kind == "flip_swap"
        return wandering(self.initial, self.edits, rng, is_possible, trades=trades)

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
