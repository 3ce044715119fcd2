"""Walks that flip spins s = 2x - 1, with energy = offset - Σ J s s - Σ h s.

J and h are multiples of one power of two, small enough to make no difference and large enough that
every sum of them is exact. So caches never drift, and the order of a sum has no effect.
"""

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import add_scaled, copy, unsigned
from dmcmc_cli.mcmc.graph import Graph
from dmcmc_cli.mcmc.walk import EVERY_MOVE, Walk
from dmcmc_cli.targets.spins.thermodynamics import MAGNETIC, write_magnetic


class Totals(Record):
    energy: float = 0.0  # without the offset
    ones: int = 0
    mirrored: int = 0  # 1 while the state that is reported is the global flip of `x`


class SpinWalk(Walk):
    totals: Totals
    h: Floats
    offset: float
    beta: float
    symmetric: bool  # With no field, a state and its global flip are equally likely.

    def local_field(self, site: int) -> float:
        raise NotImplementedError

    def update_fields(self, site: int) -> None:
        """After the spin at `site` flipped."""

    def spin(self, site: int) -> int:
        return 2 * self.x[unsigned(site)] - 1

    def n_moves(self) -> int:
        return len(self.x)

    def coldness(self) -> float:
        return self.beta * self.now.beta

    def log_ratio(self, move: int) -> float:
        return -2.0 * self.coldness() * (self.spin(move) * self.local_field(move))

    def apply(self, move: int) -> int:
        spin = self.spin(move)
        self.totals.energy += 2.0 * spin * self.local_field(move)
        self.totals.ones -= spin
        self.x[unsigned(move)] ^= 1
        self.update_fields(move)
        return move

    def add_up(self) -> None:
        energy, ones = 0.0, 0
        for site in range(len(self.x)):
            energy -= self.spin(site) * (self.local_field(site) + self.h[site])
            ones += self.x[site]
        self.totals.energy, self.totals.ones = 0.5 * energy, ones

    def refresh(self, rng: Variates) -> bool:
        if self.symmetric:
            self.totals.mirrored = rng.below(2)
        return False

    def log_target(self) -> float:
        return -self.beta * (self.offset + self.totals.energy)

    def observe(self, out: Floats) -> None:
        totals, n = self.totals, len(self.x)
        ones = n - totals.ones if totals.mirrored else totals.ones
        if len(out) == len(MAGNETIC):
            write_magnetic(out, self.offset + totals.energy, (2.0 * ones - n) / n)
        elif len(out):  # Bits report [energy, ones], or [ones] alone.
            out[0], out[len(out) - 1] = self.offset + totals.energy, ones

    @outline
    def census(self, out: Floats, weight: float) -> None:
        x, mirrored = self.x, np.int8(self.totals.mirrored)
        for site in range(len(x)):
            out[site] += weight * np.int8(x[site] ^ mirrored)

    def portray(self, out: Array) -> None:
        copy(out, self.x)
        if self.totals.mirrored:
            for site in range(len(out)):
                out[site] ^= 1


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
        self.add_up()

    def changed(self, move: int, out: Ints) -> int:
        return EVERY_MOVE if self.is_dense() else self.graph.list_moves_near(move, 1, out)

    @outline
    def log_ratios(self, out: Floats) -> None:
        x, fields, scale = self.x, self.fields, -2.0 * self.coldness()
        for site in range(len(out)):
            out[site] = scale * (fields[site] if x[site] else -fields[site])


class LatticeWalk(SpinWalk):
    """On a square lattice of at least 3 × 3, with one coupling. Nothing is cached."""

    width: int
    per_width: float  # 1 / width
    coupling: float
    wraps: int  # 1 if the lattice is periodic, 0 if not
    # Scratch, for a row:
    partial: Floats
    before: Array
    if_down: Array  # the new bit, if the left neighbour is 0
    unless_up: Array  # 1 where a left neighbour of 1 reverses that

    def column_of(self, site: int) -> int:
        return site - self.width * int((site + 0.5) * self.per_width)

    def around(self, site: int) -> tuple[int, int, int, int]:
        """Up, left, right and down, on the torus."""
        n, width, column = len(self.x), self.width, self.column_of(site)
        up = site - width + (n if site < width else 0)
        left = site - 1 + (width if column == 0 else 0)
        right = site + 1 - (width if column == width - 1 else 0)
        return up, left, right, site + width - (n if site + width >= n else 0)

    def local_field(self, site: int) -> float:
        up, left, right, down = self.around(site)
        spins = self.spin(up) + self.spin(left) + self.spin(right) + self.spin(down)
        if not self.wraps:
            spins -= self.spin(up) * (up > site) + self.spin(left) * (left > site)
            spins -= self.spin(right) * (right < site) + self.spin(down) * (down < site)
        return self.coupling * spins + self.h[unsigned(site)]

    def restore(self) -> None:
        self.add_up()

    def changed(self, move: int, out: Ints) -> int:
        out[0], out[1], out[3], out[4] = self.around(move)
        out[2] = move
        return 5

    def sweep(self, first: int, thresholds: Floats, rng: Variates) -> int:
        """The same visits as one at a time, with the inside of each row done in bulk."""
        done = accepted = 0
        while done < len(thresholds):
            site = first + done
            column = self.column_of(site)
            count = min(self.width - 1 - column, len(thresholds) - done)
            if column > 0 and count > 0:
                accepted += self.sweep_inside_row(site, thresholds[done : done + count])
                done += count
            else:
                if self.log_ratio(site) > thresholds[done]:
                    self.apply(site)
                    accepted += 1
                done += 1
        return accepted

    @outline
    def sweep_inside_row(self, first: int, thresholds: Floats) -> int:
        """Only a site's left neighbour can change before its turn. So decide for both of that
        neighbour's values at once, and then run along the row picking one."""
        x, n, j, scale = self.x, len(thresholds), self.coupling, -2.0 * self.coldness()
        up, _, _, down = self.around(first)
        j_up = j * (self.wraps | (up < first))
        j_down = j * (self.wraps | (down > first))
        above, below, row, right, h = x[up:], x[down:], x[first:], x[first + 1 :], self.h[first:]
        partial, before = self.partial, self.before
        if_down, unless_up = self.if_down, self.unless_up
        for i in range(n):
            field = h[i] + (j if right[i] else -j)
            field += (j_up if above[i] else -j_up) + (j_down if below[i] else -j_down)
            factor = scale if row[i] else -scale
            partial[i], before[i] = field, row[i]
            flips = factor * (field - j) > thresholds[i]
            flips_if_up = factor * (field + j) > thresholds[i]
            if_down[i], unless_up[i] = row[i] ^ flips, flips ^ flips_if_up

        left = x[first - 1]
        for i in range(n):
            row[i] = left = if_down[i] ^ (unless_up[i] & left)

        lefts, energy, ones, accepted = x[first - 1 :], 0.0, 0.0, 0.0
        for i in range(n):
            change = float(np.int8(row[i] - before[i]))
            energy -= 2.0 * change * (partial[i] + (j if lefts[i] else -j))
            ones, accepted = ones + change, accepted + change * change
        self.totals.energy += energy
        self.totals.ones += int(ones)
        return int(accepted)
