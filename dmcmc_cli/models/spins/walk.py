"""Walks that flip spins s = 2x - 1, with energy = offset - Σ J s s - Σ h s.

J and h are multiples of one power of two, small enough to make no difference and large enough that
every sum of them is exact. So caches never drift, and the order of a sum has no effect.
"""

from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import add_scaled, copy, signed, unsigned
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.walk import EVERY_MOVE, BitWalk
from dmcmc_cli.models.spins.thermodynamics import Symmetry, write_observables


class SpinSums(Record):
    energy: float = 0.0  # without the offset
    ones: int = 0


class SpinWalk(BitWalk):
    sums: SpinSums
    h: Floats
    offset: float
    beta: float

    def local_field(self, site: int) -> float:
        raise NotImplementedError

    def update_fields(self, site: int) -> None:
        """After the spin at `site` flipped."""

    def spin(self, site: int) -> int:
        return 2 * signed(self.x[unsigned(site)]) - 1

    def n_moves(self) -> int:
        return len(self.x)

    def coldness(self) -> float:
        return self.beta * self.now.beta

    def log_ratio(self, move: int) -> float:
        return -2.0 * self.coldness() * (self.spin(move) * self.local_field(move))

    def apply(self, move: int) -> int:
        spin = self.spin(move)
        self.sums.energy += 2.0 * spin * self.local_field(move)
        self.sums.ones -= spin
        self.x[unsigned(move)] ^= 1
        self.update_fields(move)
        return move

    def gain_from(self, site: int, value: int) -> float:
        return -2.0 * self.beta * (self.spin(site) * self.local_field(site))

    def set_value(self, site: int, value: int) -> None:
        self.apply(site)

    def log_target(self) -> float:
        return -self.beta * (self.offset + self.sums.energy)


class SpinObserver(Observer):
    """With no field a state and its global flip are equally likely, and either may be read."""

    symmetry: Symmetry

    def draw_symmetry(self, rng: Variates) -> None:
        if self.symmetry.order > 1:
            self.symmetry.shift = rng.below(2)

    def observe(self, state: Any, out: Floats) -> None:
        energy, n = state.offset + state.sums.energy, len(state.x)
        ones = n - state.sums.ones if self.symmetry.shift else state.sums.ones
        write_observables(out, energy, ones, n)

    @outline
    def add_features(self, state: Any, out: Floats, weight: float) -> None:
        x, flip = state.x, np.int8(self.symmetry.shift)
        for site in range(len(x)):
            out[site] += weight * np.int8(x[site] ^ flip)

    def snapshot(self, state: Any, out: Array) -> None:
        x, flip = state.x, np.int8(self.symmetry.shift)
        for site in range(len(out)):
            out[site] = x[site] ^ flip


class GraphWalk(SpinWalk):
    """On any graph. Each site's local field is cached. A dense graph has every pair as an edge."""

    graph: Graph
    couplings: Floats
    fields: Floats

    def is_dense(self) -> bool:
        return len(self.couplings) == len(self.x) * len(self.x)

    def local_field(self, site: int) -> float:
        return self.fields[unsigned(site)]

    def spread(self, site: int, amount: float) -> None:
        if self.is_dense():
            add_scaled(self.fields, amount, self.couplings[site * len(self.x) :][: len(self.x)])
        else:
            for edge in self.graph.edges(site):
                self.fields[unsigned(self.graph.others[edge])] += amount * self.couplings[edge]

    def update_fields(self, site: int) -> None:
        self.spread(site, 2.0 * self.spin(site))

    def restore(self) -> None:
        copy(self.fields, self.h)
        for site in range(len(self.x)):
            self.spread(site, float(self.spin(site)))
        energy, ones = 0.0, 0
        for site in range(len(self.x)):
            energy -= self.spin(site) * (self.fields[site] + self.h[site])
            ones += signed(self.x[site])
        self.sums.energy, self.sums.ones = 0.5 * energy, ones

    def changed(self, move: int, out: Ints) -> int:
        return EVERY_MOVE if self.is_dense() else self.graph.list_moves_near(move, 1, out)

    @outline
    def log_ratios(self, out: Floats) -> None:
        x, fields, scale = self.x, self.fields, -2.0 * self.coldness()
        for site in range(len(out)):
            out[site] = scale * (fields[site] if x[site] else -fields[site])
