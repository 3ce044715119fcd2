"""What is shared by models whose states are vectors of integers between bounds."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.flip_swap import WithSwaps
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.kernels.bursts import Bursts
from dmcmc_cli.inference.kernels.kernel import Every, InTurn, Kernel
from dmcmc_cli.inference.kernels.lines import MOST_VALUES, Lines
from dmcmc_cli.inference.model import Model, Report, Rows
from dmcmc_cli.inference.modes.outcome import search_modes
from dmcmc_cli.inference.modes.space import SiteSpace
from dmcmc_cli.inference.moves import RARE_MODE_SWEEPS, RARE_MODE_VISITS, Assembly, Moves
from dmcmc_cli.inference.neighborhoods import (
    Box,
    BoxObserver,
    Category,
    Density,
    DensityWalk,
    Step,
    Swap,
)
from dmcmc_cli.inference.observer import Estimates, Observer, Readings
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.state import discrete_only
from dmcmc_cli.inference.walk import Ability, Walk
from dmcmc_cli.limits import require_memory

MOST_OBSERVED = 100  # coordinates that get a row of the summary, where nothing else is observed
PLAIN_CALL_COST = 3e4  # of a density that runs as plain Python
COORDINATE_MOVES = ("flip", "step", "category")
BURSTS = 32  # at a time
NEEDED_SHARE, SPARE_SHARE = 0.25, 4.0  # the sampler's time, over that of the long moves
_BLOCK_STATES = 2**16


def indexed_names(count: int, stem: str = "x") -> list[str]:
    return [f"{stem}[{i}]" for i in range(count)]


class BoxModel(Model):
    """Features are the indicators of each value of each coordinate, which give `marginals`."""

    most_enumerable = 2**25

    def __init__(
        self, low: Ints, high: Ints, neighborhood: NeighborhoodSettings, *, wide: bool = False
    ) -> None:
        """A state is bytes where those will do, unless it must be `wide`."""
        values = float(np.sum(high - low + 1.0))
        require_memory(400 * values, f"target: the {values:,.0f} values of its variables")
        self.low, self.sizes, self.neighborhood = low, high - low + 1, neighborhood
        offsets = np.cumsum(self.sizes) - self.sizes - low
        self.box = Box(*(frozen(array, np.int64) for array in (low, high, offsets)))
        fits_a_byte = np.min_scalar_type(-int(max(-low.min(), high.max() + 1))) == np.int8
        self.dtype = np.dtype(np.int8 if fits_a_byte and not wide else np.int64)
        self.edits = _edits(self.box, neighborhood)
        self.readings = Readings(np.zeros(len(low), self.dtype), int(values))
        self.description = [f"{len(low):,} variable{'s' * (len(low) > 1)}"]
        self.cost_of_a_state = 50.0 + 25.0 * len(low)

    def log_targets(self, xs: Array) -> Floats:
        """The slow and obvious definition, for each row."""
        raise NotImplementedError

    def log_target(self, x: Array) -> float:
        return float(self.log_targets(x[None])[0])

    def readings_of(self, xs: Array) -> Floats:
        """By default the observables are the first coordinates."""
        return np.column_stack([self.log_targets(xs), xs[:, : len(self.readings.observables)]])

    def features_of(self, marginals: Floats) -> Floats:
        return marginals

    def tabulate(self, xs: Array) -> Rows:
        def add_up(weights: Floats) -> Floats:
            values = zip(xs.T, self.low, self.sizes)
            counts = [np.bincount(x - low, weights, size) for x, low, size in values]
            return self.features_of(np.concatenate(counts))

        return Rows(self.readings_of(xs), xs, add_up)

    def walk(self, x: Array) -> Walk:
        """By `edits`. The kernel adds the trades of `flip_swap`."""
        raise NotImplementedError

    def box_moves(self, tuning: Tuning, costs: Costs, **fields: Any) -> Moves:
        """With all that follows from the neighborhood, and the uniform law as a reference."""
        kind, fan, n = self.neighborhood.kind, self.edits.fan, len(self.low)
        count = max(1, self.edits.count_moves())
        usual: dict[str, Any] = {"most_moves": count, "abilities": frozenset({Ability.SITES})}
        if kind == "flip_swap":
            usual = {
                "most_moves": count + n * n // 4,
                "compose": lambda assembly: WithSwaps.around(assembly.state, assembly.sampler),
            }
            fields["methods"] = ("informed",)
        elif fan == 1:
            usual["abilities"] |= {Ability.SELF_INVERSE} | (
                {Ability.BITS} if kind != "swap" else set()
            )
        if kind in COORDINATE_MOVES:
            usual["abilities"] |= {Ability.COORDINATES}
            if costs.multi_flip is None:
                costs = costs._replace(multi_flip=count * (10 + costs.ratio) + n * costs.apply / 4)
        usual["log_reference_mass"] = self.log_n_states(math.inf)
        if fields.get("rugged") and kind != "swap":
            usual["sites"] = space = self.site_space()
            usual["search"] = partial(search_modes, space, self.variables)
        if fields.get("rugged"):
            usual["least_visits"] = min(RARE_MODE_SWEEPS * count // fan, RARE_MODE_VISITS)
        moves = Moves(
            new_state=self.walk, costs=costs, n_sites=max(1, count // fan), **usual | fields
        )
        return self.with_long_moves(moves, tuning)

    def with_long_moves(self, moves: Moves, tuning: Tuning) -> Moves:
        """Those that a search for modes has called for, beside the sampler."""
        kernels: list[Callable[[], Kernel]] = []
        cost, leads = 0.0, bool(tuning.get("bursts"))
        if "bursts" in tuning:
            kernels.append(partial(self.bursts, BURSTS))
            cost += BURSTS * 3 * (moves.costs.ratio + moves.costs.apply)
        if "lines" in tuning:
            kernels.append(partial(Lines, self.box))
            cost += self.sizes.clip(max=MOST_VALUES).mean() * moves.costs.ratio

        share = NEEDED_SHARE if leads or "lines" in tuning else SPARE_SHARE
        costs, seldom = moves.costs, 1.0
        if costs.auxiliary:  # The model's own kernels set the pace.
            seldom = max(1.0, cost * share / (costs.auxiliary * costs.auxiliary_share))
        else:
            costs = costs._replace(auxiliary=cost, auxiliary_share=share, is_spare=True)

        def compose(chain: Assembly) -> Kernel:
            beside = Every.of(chain.stride * seldom, *(make() for make in kernels))
            return InTurn(moves.compose(chain), beside)

        methods = moves.methods[: 1 + ("multi_flip" in moves.methods)] if leads else moves.methods
        return replace(moves, compose=compose, costs=costs, methods=methods) if kernels else moves

    def bursts(self, tries: int) -> Bursts:
        graph = self.site_space().graph
        return Bursts.of(tries, self.edits.fan, graph() if graph else Graph.none())

    def site_space(self) -> SiteSpace:
        is_ordered = self.neighborhood.kind == "step" and self.sizes.max() > 2
        radius = self.neighborhood.radius * is_ordered
        return SiteSpace(
            self.box, int(radius), self.bursts, least_possible=self.readings.least_possible
        )

    def observer(self, state: Any) -> Observer:
        return BoxObserver()

    @cached_property
    def variables(self) -> Sequence[str]:  # type: ignore[override]
        return indexed_names(len(self.low)) if len(self.low) > 1 else ["x"]

    def columns(self, snapshots: Array) -> Array:
        return snapshots

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        return (self.low + rng.integers(self.sizes)).astype(self.dtype)

    def given_start(self, initial: Any) -> Array:
        x = whole_numbers(initial, len(self.low))
        for i in np.flatnonzero((x < self.low) | (x > self.box.high))[:1]:
            raise InputError(
                f"run.initial: {self.variables[i]} = {x[i]} is impossible. "
                f"It must be from {self.low[i]} to {self.box.high[i]}."
            )
        return self.possible_start(x.astype(self.dtype))

    def possible_start(self, x: Array) -> Array:
        if self.log_target(x) == -math.inf:
            state = np.array2string(self.columns(x[None])[0], separator=", ", threshold=20)
            raise InputError(f"run.initial: the start {state} is impossible. Give another.")
        return x

    def log_n_states(self, most: float) -> float:
        return float(np.log(self.sizes).sum())

    def states(self) -> Iterator[Array]:
        count = math.prod(self.sizes.tolist())
        for start in range(0, count, _BLOCK_STATES):
            numbers = np.arange(start, min(start + _BLOCK_STATES, count))
            columns = np.empty((len(self.sizes), len(numbers)), self.dtype)
            for i in reversed(range(len(self.sizes))):
                rest = numbers // self.sizes[i]
                columns[i], numbers = numbers - rest * self.sizes[i] + self.low[i], rest
            yield columns.T

    def report(self, estimates: Estimates) -> Report:
        sites = np.repeat(np.arange(len(self.sizes)), self.sizes)
        values = np.arange(len(sites)) - self.box.offsets[sites]
        mcse = np.where(self.sizes[sites] > 1, estimates.features.mcse, 0.0)
        return Report({"marginals": self.marginals(sites, values, estimates.features.mean, mcse)})

    def marginals(self, sites: Ints, values: Ints, mean: Floats, mcse: Floats) -> pd.DataFrame:
        names = pd.array(self.variables, dtype="str").take(sites)
        return pd.DataFrame({"variable": names, "value": values, "probability": mean, "mcse": mcse})


def _edits(box: Box, neighborhood: NeighborhoodSettings) -> Any:
    kind, widest = neighborhood.kind, int((box.high - box.low).max()) + 1
    if kind in ("flip", "flip_swap") and widest > 2:
        raise InputError(f"neighborhood: {kind} needs variables of two values. Use category.")
    if kind == "swap" and len(box.low) < 2:
        raise InputError("neighborhood: swap needs at least two variables. Use step.")
    if kind == "swap":
        return Swap(box, 1)
    return (
        Step(box, 2 * neighborhood.radius) if kind == "step" else Category(box, max(1, widest - 1))
    )


class DensityModel(BoxModel):
    """The simplest model: a `Density` on a box, with its first coordinates as observables."""

    def __init__(
        self, density: Density, low: Ints, high: Ints, neighborhood: NeighborhoodSettings
    ) -> None:
        super().__init__(low, high, neighborhood)
        self.density = density
        self.readings = self.readings._replace(observables=self.variables[:MOST_OBSERVED])
        self.cost_of_a_state = PLAIN_CALL_COST

    def log_targets(self, xs: Array) -> Floats:
        return np.array([self.density.log_density(x) for x in xs.astype(np.int64)])

    def walk(self, x: Array) -> Walk:
        return DensityWalk(*discrete_only(x), self.edits, self.density)

    def moves(self, tuning: Tuning) -> Moves:
        return self.box_moves(tuning, density_costs(self), rugged=True)


def density_costs(model: BoxModel) -> Costs:
    """Of a walk that scores each move by a whole call to the density."""
    n = len(model.low)
    call, trades = 20.0 + 5 * n, (model.neighborhood.kind == "flip_swap") * (n * n // 4)
    return Costs(call, call, call * (model.edits.count_moves() + trades), call, n, observe=2.0 * n)


def whole_numbers(initial: Any, count: int) -> Ints:
    """`run.initial` as a vector. One number fills every coordinate."""
    try:
        values = np.asarray(initial, dtype=float)
    except TypeError, ValueError:
        values = np.array(np.nan)
    whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
    if not whole or (values.ndim and values.size != count):
        raise InputError(f"run.initial: give one whole number, or a list of {count:,}.")
    return np.resize(values, count).astype(np.int64)


def arrangements(values: Array) -> Iterator[Array]:
    """Every distinct order of `values`, in blocks."""
    distinct, counts = np.unique(values, return_counts=True)
    rows, left = np.zeros((1, 0), np.int64), counts[None]

    def extended(rows: Ints, left: Ints) -> Iterator[Array]:
        if rows.shape[1] == len(values):
            yield distinct[rows]
            return
        parents, picks = np.nonzero(left)
        rows, left = np.column_stack([rows[parents], picks]), left[parents]
        left[np.arange(len(picks)), picks] -= 1
        for start in range(0, len(rows), _BLOCK_STATES // 8):
            block = slice(start, start + _BLOCK_STATES // 8)
            yield from extended(rows[block], left[block])

    return extended(rows, left)


def softened(terms: list[Floats]) -> tuple[list[Floats], float]:
    """Tables of log weights with a finite penalty for -inf, and the least possible sum.

    A state that pays the penalty has a probability that rounds to 0. But a chain can climb out of
    one, and hot chains can cross them where they wall the possible states apart.
    """
    finite = [term[np.isfinite(term)] for term in terms]
    penalty = sum(np.ptp(values) + math.log(len(values) + 1) for values in finite) + 2000.0
    soft = [np.maximum(term, values.min() - penalty) for term, values in zip(terms, finite)]
    return soft, sum(values.min() for values in finite) - 1000.0
