"""Metropolis updates of the sites, in order.

In a fixed order plain Metropolis need not be ergodic: on a flat target it flips every site every
time. So each visit is skipped with a small probability. A visit's randomness is a threshold for
the log ratio, drawn ahead in bulk, which lets a subclass vectorise a whole run of sites. It is
drawn from 32 bits, so a chance of acceptance is right to within 2^-32 and a few parts in 10^6.
"""

import math
from typing import Any, ClassVar, Self

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import single_log
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.kernels.kernel import Clock
from dmcmc_cli.inference.kernels.sampler import Sampler, Setting
from dmcmc_cli.inference.walk import Ability, Walk

SKIPPED = 1 / 16
_BULK = 1024
_PER_UNIT = np.float32(2.0**-32 / (1 - SKIPPED))


class Cursor(Record):
    site: int = 0
    used: int = _BULK  # of the thresholds


class Scan(Sampler):
    needs: ClassVar = frozenset({Ability.SITES})

    n_sites: int
    moves_per_site: int
    cursor: Cursor
    thresholds: Floats

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls.along(setting.moves.n_sites, setting.moves.most_moves)

    @classmethod
    def along(cls, n_sites: int, n_moves: int) -> Self:
        return cls(n_sites, n_moves // n_sites, Cursor(), np.zeros(_BULK, np.float32))

    @staticmethod
    def step_cost(costs: Costs) -> float:
        return costs.visit or 4.0 + costs.ratio + 0.1 * costs.apply

    def repeat(self, walk: Walk, rng: Variates, clock: Clock) -> None:
        cursor, steps = self.cursor, min(int(clock.left), clock.limit - clock.steps)
        clock.steps += steps
        clock.left -= steps
        while steps > 0:
            if cursor.used == _BULK:
                self.draw_thresholds(rng)
            count = min(steps, min(_BULK - cursor.used, self.n_sites - cursor.site))
            thresholds = self.thresholds[cursor.used : cursor.used + count]
            clock.accepted += self.visit(walk, cursor.site, thresholds, rng)
            cursor.site = cursor.site + count if cursor.site + count < self.n_sites else 0
            cursor.used += count
            steps -= count

    def visit(self, walk: Any, first: int, thresholds: Floats, rng: Variates) -> int:
        """Sites from `first` on. Make a move wherever its ratio passes the threshold."""
        fan, accepted = self.moves_per_site, 0
        for i in range(len(thresholds)):
            move = (first + i) * fan + (rng.below(fan) if fan > 1 else 0)
            if walk.log_ratio(move) > thresholds[i]:
                walk.apply(move)
                accepted += 1
        return accepted

    @outline
    def draw_thresholds(self, rng: Variates) -> None:
        thresholds, halves = self.thresholds, self.thresholds.view(np.uint32)
        rng.fill(thresholds.view(np.uint64))
        for i in range(_BULK):
            u = (np.float32(halves[i]) + np.float32(0.5)) * _PER_UNIT
            thresholds[i] = single_log(u) if u < 1.0 else np.float32(math.inf)
        self.cursor.used = 0
