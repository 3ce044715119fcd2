"""The Hamming ball sampler of radius one (Titsias & Yau 2017).

Step uniformly to a neighbour u, or stay. Then draw y from u's ball, which is u and its neighbours,
in proportion to π(y) / (the size of y's ball). An impossible u ends the step where it began. The
draw uses clipped ratios, and a test that almost always passes corrects for the clipping.
"""

import math

from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import clip, exp
from dmcmc_cli.inference.balancing import LIMIT
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.kernels.weighing import Weighing
from dmcmc_cli.inference.walk import Walk

STAY = -1


class HammingBall(Weighing):
    @staticmethod
    def step_cost(costs: Costs) -> float:
        return 2 * Weighing.step_cost(costs)

    def weigh(self, walk: Walk, move: int, log_ratio: float) -> float:
        weight = exp(clip(log_ratio, LIMIT)) / (walk.n_moves_after(move) + 1)
        return weight if log_ratio > -math.inf else 0.0

    def step(self, walk: Walk, rng: Variates) -> bool:
        out, back = rng.below(walk.n_moves() + 1) - 1, STAY
        if out != STAY:
            if walk.log_ratio(out) == -math.inf:
                return False
            back = self.make_move(walk, out)
        move = self.draw_from_ball(walk, rng)
        if not rng.accepts(self.clipped_off(walk, move) - self.clipped_off(walk, back)):
            move = back
        if move != STAY:
            self.make_move(walk, move)
        return move != back

    def draw_from_ball(self, walk: Walk, rng: Variates) -> int:
        staying, moving = 1.0 / (walk.n_moves() + 1), self.weights.total()
        if rng.uniform() * (staying + moving) < staying:
            return STAY
        return self.weights.pick(rng.uniform())

    def clipped_off(self, walk: Walk, move: int) -> float:
        log_ratio = 0.0 if move == STAY else walk.log_ratio(move)
        return log_ratio - clip(log_ratio, LIMIT)
