"""The built-in ways to move in a box of integers, and the walks that they make.

With a neighborhood, a log density alone makes a walk (`DensityWalk`). One that can score the
change of one coordinate makes a faster one (`SiteWalk`).
"""

import math
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Struct
from dmcmc_cli.compiled.vector import signed, unsigned
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.walk import NO_MOVE, BitWalk


class Box(Struct):
    low: Ints
    high: Ints
    offsets: Ints  # Feature `offsets[i] + value` is the indicator that x[i] has that value.

    def sizes(self) -> Ints:
        return self.high - self.low + 1

    def firsts(self) -> Ints:
        """Each variable's first feature."""
        return self.offsets + self.low

    def count_values(self, x: Ints, out: Floats, weight: float) -> None:
        for i in range(len(x)):
            out[unsigned(self.offsets[i] + x[i])] += weight


class SiteMoves(Struct):
    """Move `site * fan + k` gives one coordinate its k-th other value."""

    box: Box
    fan: int

    def destination(self, site: int, k: int, value: int) -> tuple[int, int]:
        """The new value and the k that leads back, which is NO_MOVE if there is no such value."""
        raise NotImplementedError

    def count_moves(self) -> int:
        return len(self.box.low) * self.fan

    def decode(self, x: Ints, move: int) -> tuple[int, int, int]:
        """The site, its new value, and the reverse move or NO_MOVE."""
        site = (
            move >> (self.fan - 1)
            if self.fan <= 2
            else signed(np.uint32(move) // np.uint32(self.fan))
        )
        value, back = self.destination(site, move - site * self.fan, x[unsigned(site)])
        return site, value, NO_MOVE if back == NO_MOVE else site * self.fan + back

    def edit(self, x: Ints, move: int) -> int:
        site, value, reverse = self.decode(x, move)
        if reverse != NO_MOVE:
            x[site] = value
        return reverse


class Step(SiteMoves):
    """Up or down by as much as fan / 2."""

    def destination(self, site: int, k: int, value: int) -> tuple[int, int]:
        radius = self.fan >> 1
        value += k - radius + (k >= radius)
        inside = self.box.low[unsigned(site)] <= value <= self.box.high[unsigned(site)]
        return value, self.fan - 1 - k if inside else NO_MOVE


class Category(SiteMoves):
    """To any other value. With two values, that is a flip."""

    def destination(self, site: int, k: int, value: int) -> tuple[int, int]:
        high = self.box.high[unsigned(site)]
        others = high - self.box.low[unsigned(site)]
        value += k + 1
        if value > high:
            value -= others + 1
        return value, others - 1 - k if k < others else NO_MOVE


class Swap(Struct):
    """Two entries trade places. Pairs are in the order (0, 1), (0, 2), (1, 2), (0, 3), …"""

    box: Box
    fan: int

    def count_moves(self) -> int:
        return len(self.box.low) * (len(self.box.low) - 1) // 2

    def pair(self, move: int) -> tuple[int, int]:
        j = int(0.5 + math.sqrt(0.25 + 2.0 * move))
        return move - j * (j - 1) // 2, j

    def edit(self, x: Ints, move: int) -> int:
        i, j = self.pair(move)
        x[i], x[j] = x[j], x[i]
        return move


class BoxWalk(BitWalk):
    moves: Any
    density: Any

    def restore(self) -> None:
        self.now.log_target = self.density.log_density(self.x)

    def n_moves(self) -> int:
        return self.moves.count_moves()

    def is_on(self, bit: int) -> bool:
        return self.x[bit] > self.moves.box.low[bit]


class BoxObserver(Observer):
    def observe(self, state: BoxWalk, out: Floats) -> None:
        state.density.measure(state.x, out)

    def add_features(self, state: BoxWalk, out: Floats, weight: float) -> None:
        state.moves.box.count_values(state.x, out, weight)


class Density(Struct):
    """A log density on a box, for a `DensityWalk`."""

    def log_density(self, x: Ints) -> float:
        """Also brings any cache of its own up to date with `x`."""
        raise NotImplementedError

    def measure(self, x: Ints, out: Floats) -> None:
        """Write the observables. By default they are the first coordinates."""
        for i in range(len(out)):
            out[i] = x[i]


class DensityWalk(BoxWalk):
    """Scores a move by making it."""

    def log_ratio(self, move: int) -> float:
        reverse = self.moves.edit(self.x, move)
        if reverse == NO_MOVE:
            return -math.inf
        log_target = self.density.log_density(self.x)
        self.moves.edit(self.x, reverse)
        return self.now.beta * (log_target - self.now.log_target)

    def log_ratio_of_pair(self, first: int, second: int) -> float:
        self.moves.edit(self.x, first)  # Unscored, since the state between may be impossible.
        log_ratio = self.log_ratio(second)
        self.moves.edit(self.x, first)
        return log_ratio

    def apply(self, move: int) -> int:
        reverse = self.moves.edit(self.x, move)
        self.restore()
        return reverse

    def pass_by(self, move: int) -> tuple[int, float]:
        return self.moves.edit(self.x, move), 0.0

    def pass_back(self, move: int) -> None:
        self.moves.edit(self.x, move)

    def arrive(self) -> float:
        before = self.now.log_target
        self.restore()
        return self.now.beta * (self.now.log_target - before)

    def gain_from(self, site: int, value: int) -> float:
        before, self.x[site] = self.x[site], value
        log_target = self.density.log_density(self.x)
        self.x[site] = before
        return log_target - self.now.log_target

    def set_value(self, site: int, value: int) -> None:
        self.x[site] = value
        self.restore()


class SiteDensity(Density):
    """A log density for a `SiteWalk`, which scores the change of one coordinate."""

    def gain(self, x: Ints, site: int, value: int) -> float:
        raise NotImplementedError

    def assign(self, x: Ints, site: int, value: int) -> float:
        """Set a coordinate, update any cache, and return the gain."""
        gain = self.gain(x, site, value)
        x[unsigned(site)] = value
        return gain


class SiteWalk(BoxWalk):
    dependence: Graph  # A site's gains depend on its own value and on its neighbours' here.

    def log_ratio(self, move: int) -> float:
        site, value, reverse = self.moves.decode(self.x, move)
        if reverse == NO_MOVE:
            return -math.inf
        return self.now.beta * self.density.gain(self.x, site, value)

    def apply(self, move: int) -> int:
        site, value, reverse = self.moves.decode(self.x, move)
        self.set_value(site, value)
        return reverse

    def gain_from(self, site: int, value: int) -> float:
        return self.density.gain(self.x, site, value)

    def set_value(self, site: int, value: int) -> None:
        self.now.log_target += self.density.assign(self.x, site, value)

    def changed(self, move: int, out: Ints) -> int:
        site = self.moves.decode(self.x, move)[0]
        return self.dependence.list_moves_near(site, self.moves.fan, out)
