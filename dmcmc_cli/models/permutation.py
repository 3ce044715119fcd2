"""Weighted permutations: log π(ρ) = Σ w[i, ρ(i)], moving by swaps."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled.vector import unsigned
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.numbers import read_matrix
from dmcmc_cli.files.source import Source
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.neighborhoods import BoxWalk, Density
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.state import discrete_only
from dmcmc_cli.limits import require_memory
from dmcmc_cli.models.box import BoxModel, arrangements, softened
from dmcmc_cli.models.settings import NormalWeights, PermutationSettings


def _log_weights(settings: PermutationSettings) -> Floats:
    given = settings.log_weights
    if isinstance(given, NormalWeights):
        require_memory(400.0 * given.size**2, f"target.log_weights: a size of {given.size:,}")
        given = np.random.default_rng(0).normal(0.0, given.sd, (given.size, given.size))
    w = read_matrix(given, logs=True) if isinstance(given, Source) else np.array(given)
    if w.ndim != 2 or not 2 <= len(w) == w.shape[1] or (w == np.inf).any():
        raise InputError(
            f"target.log_weights: it has shape {w.shape}. Give a square matrix, 2 × 2 or "
            "larger, of numbers that are finite or -inf."
        )
    if not np.isfinite(w).any(axis=1).all():
        raise InputError("target.log_weights: a row is all -inf, so no permutation is possible.")
    return w


class Assignment(Density):
    weights: Floats

    def of(self, item: int, place: int) -> float:
        return self.weights[unsigned(item), unsigned(place)]

    def log_density(self, x: Ints) -> float:
        total = 0.0
        for item in range(len(x)):
            total += self.of(item, x[item])
        return total


class PermutationWalk(BoxWalk):
    def gain(self, move: int) -> float:
        (i, j), w = self.moves.pair(move), self.density
        a, b = self.x[unsigned(i)], self.x[unsigned(j)]
        return w.of(i, b) + w.of(j, a) - w.of(i, a) - w.of(j, b)

    def log_ratio(self, move: int) -> float:
        return self.now.beta * self.gain(move)

    def apply(self, move: int) -> int:
        self.now.log_target += self.gain(move)
        return self.moves.edit(self.x, move)

    def changed(self, move: int, out: Ints) -> int:
        """The swaps that involve either entry, in order."""
        (i, j), count = self.moves.pair(move), 0
        for later in range(i, len(self.x)):
            first = later * (later - 1) // 2
            if later == i or later == j:  # noqa: SIM109
                for earlier in range(later):
                    out[count + earlier] = first + earlier
                count += later
            else:
                out[count], out[count + 1] = first + i, first + j
                count += 1 + (later > j)
        return count


class Permutation(BoxModel):
    def __init__(self, settings: PermutationSettings, neighborhood: NeighborhoodSettings) -> None:
        self.weights = _log_weights(settings)
        n = len(self.weights)
        super().__init__(np.zeros(n, np.int64), np.full(n, n - 1), neighborhood)
        rows, least_possible = softened(list(self.weights))
        self.density = Assignment(frozen(rows))
        self.readings = self.readings._replace(least_possible=least_possible)

    def moves(self, tuning: Tuning) -> Moves:
        n = len(self.weights)
        costs = Costs(ratio=10, apply=10, changed=60 * n, restore=3 * n, features=4 * n)
        return self.box_moves(tuning, costs, most_changed=2 * n, rugged=True)

    def log_targets(self, xs: Array) -> Floats:
        return self.weights[np.arange(len(self.weights)), xs].sum(axis=1)

    def walk(self, x: Array) -> PermutationWalk:
        return PermutationWalk(*discrete_only(x), self.edits, self.density)

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        return rng.permutation(len(self.weights)).astype(self.dtype)

    def given_start(self, initial: Any) -> Array:
        entries = sorted(range(len(self.low)), key=str)  # What is given may not be numbers.
        if not isinstance(initial, list) or sorted(initial, key=str) != entries:
            raise InputError(f"run.initial: list each of 0 to {len(self.low) - 1} once.")
        return super().given_start(initial)

    def log_n_states(self, most: float) -> float:
        return math.lgamma(len(self.weights) + 1)

    def states(self) -> Iterator[Array]:
        return arrangements(np.arange(len(self.weights), dtype=self.dtype))
