"""What is shared by targets whose states are vectors of integers between bounds."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.errors import InputError
from dmcmc_cli.limits import require_memory
from dmcmc_cli.mcmc.flip_swap import FlipSwap
from dmcmc_cli.mcmc.neighborhoods import Box, Category, DensityWalk, Model, Step, Swap
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.mcmc.target import Costs, Findings, Target
from dmcmc_cli.mcmc.walk import Ability, Position, Walk

_BLOCK_STATES = 2**16


def indexed_names(count: int, stem: str = "x") -> list[str]:
    return [f"{stem}[{i}]" for i in range(count)]


class BoxTarget(Target):
    """Features are the indicators of each value of each coordinate, which give `marginals`."""

    indicators_only = True

    def __init__(self, low: Ints, high: Ints, neighborhood: NeighborhoodSettings) -> None:
        values = float(np.sum(high - low + 1.0))
        require_memory(400 * values, f"target: the {values:,.0f} values of its variables")
        self.low, self.sizes, self.neighborhood = low, high - low + 1, neighborhood
        self.n_features = int(values)
        offsets = np.cumsum(self.sizes) - self.sizes - low
        self.box = Box(*(frozen(array, np.int64) for array in (low, high, offsets)))
        smallest = np.min_scalar_type(-int(max(-low.min(), high.max() + 1)))
        self.dtype = np.dtype(np.int8 if smallest == np.int8 else np.int64)
        self.blank_portrait = np.zeros(len(low), self.dtype)
        self._set_moves(neighborhood)

    def _set_moves(self, neighborhood: NeighborhoodSettings) -> None:
        kind, n, widest = neighborhood.kind, len(self.low), int(self.sizes.max())
        if kind in ("flip", "flip_swap") and widest > 2:
            raise InputError(f"neighborhood: {kind} needs variables of two values. Use category.")
        if kind == "swap" and n < 2:
            raise InputError("neighborhood: swap needs at least two variables. Use step.")
        if kind == "swap":
            self.moves: Any = Swap(self.box, 1)
        elif kind == "step":
            self.moves = Step(self.box, 2 * neighborhood.radius)
        else:
            self.moves = Category(self.box, max(1, widest - 1))
        self.most_moves = max(1, self.moves.count_moves()) + (kind == "flip_swap") * (n * n // 4)
        self.n_sites = max(1, self.moves.count_moves() // self.moves.fan)
        if kind == "flip_swap":
            self.auto_methods = ("informed",)
        elif self.moves.fan > 1:
            self.abilities |= {Ability.SITES}
        elif kind == "swap":
            self.abilities |= {Ability.SITES, Ability.SELF_INVERSE}
        else:
            self.abilities |= {Ability.SITES, Ability.SELF_INVERSE, Ability.BITS}

    def basic_walk(self, x: Array) -> Walk:
        """The walk by `self.moves`, to which `walk` may add trades."""
        raise NotImplementedError

    def walk(self, x: Array) -> Walk:
        walk = self.basic_walk(x)
        return FlipSwap.around_walk(walk, len(x)) if self.neighborhood.kind == "flip_swap" else walk

    @cached_property
    def state_names(self) -> Sequence[str]:  # type: ignore[override]
        return indexed_names(len(self.low)) if len(self.low) > 1 else ["x"]

    def state_columns(self, portraits: Array) -> Array:
        return portraits

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        return (self.low + rng.integers(self.sizes)).astype(self.dtype)

    def given_start(self, initial: Any) -> Array:
        x = whole_numbers(initial, len(self.low))
        for i in np.flatnonzero((x < self.low) | (x > self.box.high))[:1]:
            raise InputError(
                f"run.initial: {self.state_names[i]} = {x[i]} is impossible. "
                f"It must be from {self.low[i]} to {self.box.high[i]}."
            )
        return self.possible_start(x.astype(self.dtype))

    def possible_start(self, x: Array) -> Array:
        if self.log_target(x) == -math.inf:
            state = np.array2string(self.state_columns(x[None])[0], separator=", ", threshold=20)
            raise InputError(f"run.initial: the start {state} is impossible. Give another.")
        return x

    def log_n_states(self, most: float) -> float:
        return float(np.log(self.sizes).sum())

    def states(self) -> Iterator[Array]:
        """One block holds every value of the last coordinates, for one value of the first."""
        split = int(np.searchsorted(np.cumprod(self.sizes[::-1]), _BLOCK_STATES, "right"))
        split = len(self.sizes) - max(split, 1)
        tail = np.array(list(np.ndindex(*self.sizes[split:])))
        block = (np.pad(tail, ((0, 0), (split, 0))) + self.low).astype(self.dtype)
        for head in np.ndindex(*self.sizes[:split]):
            block[:, :split] = self.low[:split] + head
            yield block

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        sites = np.repeat(np.arange(len(self.sizes)), self.sizes)
        values = np.arange(len(sites)) - self.box.offsets[sites]
        mcse = np.where(self.sizes[sites] > 1, findings.features.mcse, 0.0)
        return {"marginals": self.marginals(sites, values, findings.features.mean, mcse)}

    def marginals(self, sites: Ints, values: Ints, mean: Floats, mcse: Floats) -> pd.DataFrame:
        names = pd.array(self.state_names, dtype="str").take(sites)
        return pd.DataFrame({"variable": names, "value": values, "probability": mean, "mcse": mcse})


class ModelTarget(BoxTarget):
    """The simplest target: a `Model` on a box, with its first coordinates as observables."""

    rugged = True

    def __init__(
        self, model: Model, low: Ints, high: Ints, neighborhood: NeighborhoodSettings
    ) -> None:
        super().__init__(low, high, neighborhood)
        self.model, self.observables, call = model, self.state_names[:100], 10.0 + 5 * len(low)
        self.costs = Costs(call, call, call * self.most_moves, call, census=len(low))

    def log_target(self, x: Array) -> float:
        return self.model.log_density(x)

    def basic_walk(self, x: Array) -> Walk:
        return DensityWalk(x, np.zeros(0), Position(), self.moves, self.model)


def whole_numbers(initial: Any, count: int) -> Ints:
    """`run.initial` as a vector. One number fills every coordinate."""
    try:
        values = np.asarray(initial, dtype=float)
    except (TypeError, ValueError):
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
