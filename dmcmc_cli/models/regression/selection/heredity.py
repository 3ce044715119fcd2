"""A term is in a model only with its margins, as an interaction is with its main effects.

The prior draws a bit for every term as if they were unrelated, and then drops each term that lacks
a margin. So a main effect keeps the prior probability that it would have had alone. A model's prior
sums over the bits of the terms that it *bars* in this way, since those may have been either.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.inference.graph import Graph


class Heredity(Struct):
    """By predictor. Each comes after its margins, and these include their own."""

    margins: Graph
    dependents: Graph
    heirs: Ints  # the predictors that have margins

    @classmethod
    def of(cls, margins: dict[int, list[int]], p: int) -> Self:
        pairs = [(heir, margin) for heir in sorted(margins) for margin in margins[heir]]
        heirs, needed = np.array(pairs, int).reshape(-1, 2).T
        order = np.argsort(needed, kind="stable")
        return cls(
            Graph.of_sorted_edges(heirs, needed, p),
            Graph.of_sorted_edges(needed[order], heirs[order], p),
            frozen(np.unique(heirs), np.int64),
        )

    # Compiled

    def is_barred(self, x: Array, predictor: int, apart_from: int) -> bool:
        for edge in self.margins.edges(predictor):
            if not x[self.margins.others[edge]] and self.margins.others[edge] != apart_from:
                return True
        return False

    def may_flip(self, x: Array, predictor: int) -> bool:
        for edge in self.dependents.edges(predictor):
            if x[self.dependents.others[edge]]:
                return False
        return not self.is_barred(x, predictor, predictor)

    def needs(self, predictor: int, other: int) -> bool:
        starts = self.margins.starts
        return other in self.margins.others[starts[predictor] : starts[predictor + 1]]

    @outline
    def barred(self, x: Array, values: Floats) -> tuple[int, float]:
        """How many predictors the model bars, and the sum of their `values`."""
        count, total = 0, 0.0
        for heir in self.heirs:
            if self.is_barred(x, heir, heir):
                count, total = count + 1, total + values[heir]
        return count, total

    @outline
    def freed_by(self, x: Array, predictor: int, values: Floats) -> tuple[int, float]:
        """The same, of those that have all their margins but perhaps this one."""
        count, total = 0, 0.0
        for edge in self.dependents.edges(predictor):
            if not self.is_barred(x, self.dependents.others[edge], predictor):
                count, total = count + 1, total + values[self.dependents.others[edge]]
        return count, total

    # Not compiled

    def margins_of(self, predictor: int) -> Ints:
        starts = self.margins.starts
        return self.margins.others[starts[predictor] : starts[predictor + 1]]

    def is_tied(self) -> Array:
        return np.diff(self.margins.starts) + np.diff(self.dependents.starts) > 0

    def bars(self, models: Array) -> Array:
        """For a model or for rows of them, whether each of the `heirs` is barred."""
        is_barred = np.zeros((*models.shape[:-1], len(self.heirs)), bool)
        for i, heir in enumerate(self.heirs):
            is_barred[..., i] = ~models[..., self.margins_of(heir)].all(axis=-1)
        return is_barred

    def completed(self, x: Array) -> Array:
        """With the margins that it lacks."""
        x = x.copy()
        for heir in self.heirs[x[self.heirs] > 0]:
            x[self.margins_of(heir)] = 1
        return x

    def families(self) -> Iterator[list[int]]:
        """Each heir with what it needs beyond some of its main effects. An interaction may matter
        where they do not, and a chain would then seldom add them one at a time."""
        for heir in self.heirs:
            needs = {int(m): {m, *self.margins_of(m)} for m in self.margins_of(heir)}
            mains = {margin for margin, own in needs.items() if len(own) == 1}
            for size in range(1, len(mains) + 1):
                for absent in combinations(mains, size):
                    yield [m for m, own in needs.items() if not own.isdisjoint(absent)] + [heir]
