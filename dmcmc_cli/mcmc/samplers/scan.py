"""Metropolis updates of the sites, in order.

In a fixed order plain Metropolis need not be ergodic: on a flat target it flips every site every
time. So each visit is skipped with a small probability. A visit's randomness is a threshold for
the log ratio, drawn ahead in bulk, which lets a walk vectorise a whole run of sites.
"""

import math
from typing import ClassVar, Self

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.random import Variates, split_mix, to_unit
from dmcmc_cli.compiled.vector import log
from dmcmc_cli.mcmc.balancing import Balancing
from dmcmc_cli.mcmc.samplers.base import Clock, Sampler
from dmcmc_cli.mcmc.target import Costs, Target
from dmcmc_cli.mcmc.walk import Ability, Walk

SKIPPED = 1 / 16
_BULK = 1024


class Cursor(Record):
    site: int = 0
    used: int = _BULK  # of the thresholds


class Scan(Sampler):
    needs: ClassVar = frozenset({Ability.SITES, Ability.ANY_KERNEL})

    n_sites: int
    cursor: Cursor
    thresholds: Floats

    @classmethod
    def build(cls, target: Target, balancing: Balancing) -> Self:
        return cls(target.n_sites, Cursor(), np.zeros(_BULK))

    @staticmethod
    def step_cost(costs: Costs) -> float:
        return costs.visit or 4.0 + costs.ratio + 0.1 * costs.apply

    def run(self, walk: Walk, rng: Variates, clock: Clock) -> None:
        cursor, steps = self.cursor, min(int(clock.left), clock.limit - clock.steps)
        clock.steps += steps
        clock.left -= steps
        while steps > 0:
            if cursor.used == _BULK:
                self.draw_thresholds(rng)
            count = min(steps, min(_BULK - cursor.used, self.n_sites - cursor.site))
            thresholds = self.thresholds[cursor.used : cursor.used + count]
            clock.accepted += walk.sweep(cursor.site, thresholds, rng)
            cursor.site = cursor.site + count if cursor.site + count < self.n_sites else 0
            cursor.used += count
            steps -= count

    @outline
    def draw_thresholds(self, rng: Variates) -> None:
        key, thresholds = rng.bits(), self.thresholds
        for i in range(_BULK):
            u = (1.0 - to_unit(split_mix(key, i))) * (1.0 / (1.0 - SKIPPED))
            thresholds[i] = log(u) if u < 1.0 else math.inf
        self.cursor.used = 0
