"""The Ising model on a lattice of two or more dimensions, with one coupling and sides of 3 or more.

A *row* is a line of sites along the last axis. Neighbours are found by arithmetic, and whole rows
are handled by vector instructions, so nothing need be cached.
"""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import unsigned
from dmcmc_cli.inference.kernels.scan import Scan
from dmcmc_cli.models.spins.walk import SpinWalk


class Lattice(Struct):
    """A shift leads from a site to a neighbour. It is 0 where an open boundary leaves none."""

    width: int  # of a row
    per_width: float
    wrap: int  # the shift from a row's first site to its last
    coupling: float
    shifts: Ints  # by row, to each neighbouring row
    # The places in a row of `shifts`. As a tuple, its length is known to the compiler.
    directions: tuple[int, ...]

    @classmethod
    def of(cls, shape: Sequence[int], periodic: bool, coupling: float) -> Self:
        *leading, width = shape
        shifts = []
        for axis, places in enumerate(np.indices(leading).reshape(len(leading), -1)):
            for step in (-1, 1):
                there = (places + step) % shape[axis]
                exists = periodic | (there == places + step)
                shifts.append((there - places) * exists * math.prod(shape[axis + 1 :]))
        table = frozen(np.column_stack(shifts), np.int64)
        wrap = (width - 1) * periodic
        return cls(width, 1 / width, wrap, float(coupling), table, tuple(range(len(shifts))))

    def degree(self) -> int:
        return len(self.directions) + 2

    def row_of(self, site: int) -> int:
        return int((site + 0.5) * self.per_width)

    def sideways(self, column: int) -> tuple[int, int]:
        """The shifts to the left and to the right."""
        return self.wrap if column == 0 else -1, -self.wrap if column == self.width - 1 else 1


class LatticeWalk(SpinWalk):
    lattice: Lattice
    across: Array  # scratch: for a row, the sum of each site's neighbours in other rows

    def spin_at(self, site: int, shift: int) -> int:
        return self.spin(site + shift) * (shift != 0)

    def local_field(self, site: int) -> float:
        lattice = self.lattice
        row = lattice.row_of(site)
        left, right = lattice.sideways(site - row * lattice.width)
        spins = self.spin_at(site, left) + self.spin_at(site, right)
        for k in range(len(lattice.directions)):
            spins += self.spin_at(site, lattice.shifts[unsigned(row), k])
        return lattice.coupling * spins + self.h[unsigned(site)]

    def changed(self, move: int, out: Ints) -> int:
        lattice = self.lattice
        row = lattice.row_of(move)
        left, right = lattice.sideways(move - row * lattice.width)
        out[0], out[1], out[2] = move + left, move, move + right
        for k in range(len(lattice.directions)):
            out[3 + k] = move + lattice.shifts[unsigned(row), k]
        return lattice.degree() + 1

    def add_up_across(self, first: int, count: int) -> None:
        """Fill `across`, for sites of one row."""
        shifts, across = self.lattice.shifts[unsigned(self.lattice.row_of(first))], self.across
        for k in range(0, len(self.lattice.directions), 2):
            before, after = self.x[first + shifts[k] :], self.x[first + shifts[k + 1] :]
            a, b = np.int8(shifts[k] != 0), np.int8(shifts[k + 1] != 0)
            for i in range(count):
                pair = np.int8(2 * ((before[i] & a) + (after[i] & b)) - a - b)
                across[i] = across[i] + pair if k else pair

    @outline
    def restore(self) -> None:
        width, j = self.lattice.width, self.lattice.coupling
        energy = ones = 0.0
        for first in range(0, len(self.x), width):
            self.add_up_across(first, width)
            row, right, h, across = self.x[first:], self.x[first + 1 :], self.h[first:], self.across
            for i in range(width - 1):
                field = h[i] + 0.5 * j * across[i] + (j if right[i] else -j)
                energy -= field if row[i] else -field
                ones += row[i]
            last = first + width - 1
            spins = 0.5 * across[width - 1] + self.spin_at(last, -self.lattice.wrap)
            energy -= self.spin(last) * (self.h[last] + j * spins)
            ones += self.x[last]
        self.sums.energy, self.sums.ones = energy, int(ones)


class LatticeScan(Scan):
    """The same visits as one at a time, with the inside of each row done in bulk."""

    # Scratch, for a row:
    partial: Floats
    before: Array
    if_down: Array  # the new bit, if the left neighbour is 0
    unless_up: Array  # 1 where a left neighbour of 1 reverses that

    @classmethod
    def in_place_of(cls, usual: Any, width: int) -> Self:
        before, if_down, unless_up = np.zeros((3, width), np.int8)
        return cls(
            **usual._asdict(),
            partial=np.zeros(width),
            before=before,
            if_down=if_down,
            unless_up=unless_up,
        )

    def visit(self, walk: LatticeWalk, first: int, thresholds: Floats, rng: Variates) -> int:
        width, done, accepted = walk.lattice.width, 0, 0
        while done < len(thresholds):
            site = first + done
            column = site - width * walk.lattice.row_of(site)
            count = min(width - 1 - column, len(thresholds) - done)
            if column > 0 and count > 0:
                accepted += self.visit_inside_row(walk, site, thresholds[done : done + count])
                done += count
            else:
                if walk.log_ratio(site) > thresholds[done]:
                    walk.apply(site)
                    accepted += 1
                done += 1
        return accepted

    @outline
    def visit_inside_row(self, walk: LatticeWalk, first: int, thresholds: Floats) -> int:
        """Only a site's left neighbour can change before its turn. So decide for both of that
        neighbour's values at once, and then run along the row picking one."""
        x, n, j, scale = walk.x, len(thresholds), walk.lattice.coupling, -2.0 * walk.coldness()
        walk.add_up_across(first, n)
        row, right, h, across = x[first:], x[first + 1 :], walk.h[first:], walk.across
        partial, before = self.partial, self.before
        if_down, unless_up = self.if_down, self.unless_up
        for i in range(n):
            field = h[i] + j * across[i] + (j if right[i] else -j)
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
        walk.sums.energy += energy
        walk.sums.ones += int(ones)
        return int(accepted)
