"""Locally informed Metropolis–Hastings (Zanella 2020).

Propose a move with probability w / Z(x), where w is its uninformed chance times g(t) and Z(x) is
the sum of the weights. The test is the full one, so g need not be balanced. For a balanced g and
a symmetric neighborhood it reduces to min(1, Z(x) / Z(y)).
"""

import math

from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import exp
from dmcmc_cli.inference.kernels.weighing import Weighing
from dmcmc_cli.inference.walk import Walk


class Informed(Weighing):
    def weigh(self, walk: Walk, move: int, log_ratio: float) -> float:
        return walk.chance(move) * self.balancing.weight(log_ratio)

    def step(self, walk: Walk, rng: Variates) -> bool:
        total = self.weights.total()
        if total == 0.0:
            return False
        move = self.weights.pick(rng.uniform())
        log_ratio = walk.log_ratio(move)
        if log_ratio == -math.inf:
            return False
        forward = self.weights.of(move) / total
        reverse = self.make_move(walk, move)
        backward = self.weights.of(reverse)
        if backward > 0.0:
            backward /= self.weights.total()
        if rng.uniform() * forward < exp(min(log_ratio, 700.0)) * backward:
            return True
        self.make_move(walk, reverse)
        return False
