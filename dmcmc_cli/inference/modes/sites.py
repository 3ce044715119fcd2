"""Moves that give one site of a box any of its values, whatever the chain's own neighborhood.

A *law* is a distribution for each site, independently. It is held as one vector, in which a
site's values are at its `Box.offsets`.
"""

import math
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import exp, signed, unsigned
from dmcmc_cli.inference.kernels.scan import SKIPPED
from dmcmc_cli.inference.neighborhoods import Box
from dmcmc_cli.inference.walk import ValueWalk

# Among ordered values, a hump ends where it has fallen by so many nats, or climbs out of a valley.
HUMP_DEPTH, VALLEY = 25.0, 3.0


class Sites(Struct):
    box: Box
    radius: int  # of the chain's steps, where values are ordered; and 0 where they are not
    conditional: Floats  # scratch

    @classmethod
    def of(cls, box: Box, radius: int) -> Self:
        return cls(box, radius, np.zeros(int((box.high - box.low).max()) + 1))

    def place(self, site: int, value: int) -> int:
        return unsigned(self.box.offsets[unsigned(site)] + value)

    def propose(self, site: int, value: int, reach: float, rng: Variates) -> int:
        """Symmetric. Among ordered values the distance is log-uniform, up to `reach`."""
        low, high = self.box.low[unsigned(site)], self.box.high[unsigned(site)]
        if self.radius:
            distance = int(min(reach, high - low + 1.0) ** rng.uniform())
            other = value + (distance if rng.uniform() < 0.5 else -distance)
            return other if low <= other <= high else value
        u = rng.uniform()  # In a fixed order, moves that are never skipped can be periodic.
        other = value + 1 + int((u - SKIPPED) * (high - low) / (1.0 - SKIPPED))
        return value if u < SKIPPED else other - (high - low + 1) * (other > high)

    @outline
    def sweep(
        self,
        walk: ValueWalk,
        sites: Ints,
        beta: float,
        log_law: Floats,
        reach: float,
        rng: Variates,
    ) -> None:
        """Metropolis, for target^β · law^(1 - β). An empty law is the flat one."""
        for site in sites:
            value = signed(walk.x[unsigned(site)])
            other = self.propose(site, value, reach, rng)
            if other != value:
                log_ratio = beta * walk.gain_from(site, other)
                if len(log_law):
                    tilt = log_law[self.place(site, other)] - log_law[self.place(site, value)]
                    log_ratio += (1.0 - beta) * tilt
                if rng.accepts(log_ratio):
                    walk.set_value(site, other)

    @outline
    def draw(self, x: Ints, sites: Ints, cumulative: Floats, rng: Variates) -> None:
        """From a law, given as each site's distribution function."""
        for site in sites:
            low = self.box.low[unsigned(site)]
            high = self.box.high[unsigned(site)]
            u = rng.uniform()
            while low < high:
                middle = (low + high) >> 1
                if cumulative[self.place(site, middle)] <= u:
                    low = middle + 1
                else:
                    high = middle
            x[unsigned(site)] = low

    @outline
    def log_chance(self, x: Ints, sites: Ints, log_law: Floats) -> float:
        total = 0.0
        for site in sites:
            total += log_law[self.place(site, x[unsigned(site)])]
        return total

    @outline
    def heat_bath(self, walk: ValueWalk, law: Floats, resistance: Floats, rng: Variates) -> None:
        """Draw each site from its conditional, which is added to `law`.

        An ordered site keeps to its hump, as the chain's short steps would. `resistance` is
        raised to the most that another possible value would lose.
        """
        chances = self.conditional
        for site in range(len(walk.x)):
            value, low = signed(walk.x[site]), self.box.low[site]
            chances[value - low] = 0.0
            first, top = self.explore(walk, site, -1, 0.0)
            last, top = self.explore(walk, site, 1, top)
            total = 0.0
            for i in range(unsigned(first - low), unsigned(last - low + 1)):
                if chances[i] > -math.inf and signed(i) != value - low:
                    resistance[site] = max(resistance[site], top - chances[i])
                chances[i] = exp(chances[i] - top)
                total += chances[i]
            left, drawn = rng.uniform() * total, value
            for other in range(first, last + 1):
                chance = chances[unsigned(other - low)]
                law[self.place(site, other)] += chance / total
                drawn, left = other if 0.0 <= left < chance else drawn, left - chance
            if drawn != value:
                walk.set_value(site, drawn)

    def explore(self, walk: ValueWalk, site: int, way: int, top: float) -> tuple[int, float]:
        """Write the gains of the values on one side. Return the last, and the highest gain."""
        low, value = self.box.low[site], signed(walk.x[site])
        end, peak, trough, misses = self.box.high[site] if way > 0 else low, 0.0, 0.0, 0
        while value != end and (misses < self.radius or not self.radius):
            value += way
            gain = walk.gain_from(site, value)
            if self.radius == 1 and trough < min(gain, peak - VALLEY):
                return value - way, max(top, peak)
            self.conditional[unsigned(value - low)] = gain
            trough, peak = gain if gain > peak else min(trough, gain), max(peak, gain)
            misses = (
                misses + 1 if gain < peak - (HUMP_DEPTH if self.radius == 1 else 3 * VALLEY) else 0
            )
        return value, max(top, peak)
