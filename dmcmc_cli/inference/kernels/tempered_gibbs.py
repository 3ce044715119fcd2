"""Weighted tempered Gibbs (Zanella & Roberts 2019; Jankowiak 2023), as a jump process on bits.

With q = P(bit is 1 given the rest), a bit flips at rate (q + ε) / P(its value given the rest).
In terms of the flip's ratio t, that is ε (1 + t) plus 1 if the bit is on, or t if it is off. So
even a certain bit is dropped at a steady rate, and its place is at once filled by the best of the
others: that is how the chain passes between near-identical columns. A bit that is dear to flip
has the Metropolis rate instead.

Rates can be beyond any float. They are held relative to e^shift, so that the choice among huge
ones stays exact while the time spent there rounds to nothing.
"""

import math
from typing import Any, ClassVar, Self

from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.vector import exp
from dmcmc_cli.inference.balancing import Balancing
from dmcmc_cli.inference.kernels.rejection_free import RejectionFree
from dmcmc_cli.inference.kernels.sampler import Setting
from dmcmc_cli.inference.walk import Ability, Walk

EXPLORATION = 2.0  # ε times the number of bits
_CAP, _HIGHEST, _LOWEST = 650.0, math.exp(640.0), math.exp(-400.0)


class Scale(Record):
    shift: float = 0.0
    unit: float = 1.0  # e^-shift


class TemperedGibbs(RejectionFree):
    needs: ClassVar = frozenset({Ability.BITS})
    needs_balance: ClassVar[bool] = False

    epsilon: float
    scale: Scale

    @classmethod
    def build(cls, setting: Setting) -> Self:
        usual, epsilon = RejectionFree.build(setting), EXPLORATION / setting.moves.n_sites
        return cls(usual.weights, usual.stale, Balancing(0), min(1.0, epsilon), Scale())

    def weigh(self, walk: Any, move: int, log_ratio: float) -> float:
        t, unit = exp(min(log_ratio - self.scale.shift, _CAP)), self.scale.unit
        rate = self.epsilon * (unit + t) + (unit if walk.is_on(move) else t)
        rate = min(t, unit) if walk.is_dear(move) else rate
        return rate if log_ratio > -math.inf else 0.0

    def event_rate(self) -> float:
        return self.weights.total() / self.scale.unit if self.weights.total() else 0.0

    def keep_in_range(self, walk: Walk) -> None:
        total = self.weights.total()
        if total > self.epsilon * _HIGHEST or (total < _LOWEST and self.scale.shift > 0.0):
            _rescale(self, walk)


@outline
def _rescale(sampler: TemperedGibbs, walk: Walk) -> None:
    (log_ratios,), highest = sampler.weights.leaves(walk.n_moves()), 0.0
    walk.log_ratios(log_ratios)
    for log_ratio in log_ratios:
        highest = max(highest, log_ratio)
    sampler.scale.shift, sampler.scale.unit = highest, exp(-highest)
    sampler.weigh_leaves(walk, log_ratios)
