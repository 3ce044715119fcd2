"""What informed samplers share: a weight for every move, kept up to date."""

from typing import Any, Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import inline, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.balancing import Balancing
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.kernels.sampler import Sampler, Setting
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import Plan
from dmcmc_cli.inference.walk import EVERY_MOVE, Walk

VISITS = 32


class Weighing(Sampler):
    weights: Any
    stale: Ints
    balancing: Balancing

    @classmethod
    def build(cls, setting: Setting) -> Self:
        moves = setting.moves
        weights = moves.backend.weights(moves.most_moves)
        return cls(weights, np.zeros(moves.most_changed, np.int64), setting.balancing)

    @staticmethod
    def step_cost(costs: Costs) -> float:
        return 30.0 + costs.ratio + costs.apply + costs.changed

    @staticmethod
    def chore_costs(moves: Moves) -> Costs:
        return moves.costs

    @classmethod
    def visits_a_step(cls, plan: Plan, moves: Moves) -> int:
        """More, where each step weighs every move anew."""
        return VISITS if moves.most_changed else max(VISITS, moves.most_moves)

    def is_reversible(self) -> bool:
        return True

    def weigh(self, walk: Any, move: int, log_ratio: float) -> float:
        raise NotImplementedError

    def prepare(self, state: Any, rng: Variates) -> None:
        self.weigh_all(state)

    def weigh_all(self, walk: Walk) -> None:
        (leaves,) = self.weights.leaves(walk.n_moves())
        walk.log_ratios(leaves)
        self.weigh_leaves(walk, leaves)

    def weigh_leaves(self, walk: Walk, log_ratios: Floats) -> None:
        if len(log_ratios) < 8:  # Too few to repay a call to the vectorised form.
            _weigh_in_place(self, walk, log_ratios)
        else:
            _weigh_in_bulk(self, walk, log_ratios)
        self.weights.resum()

    def make_move(self, walk: Walk, move: int) -> int:
        """Apply a move, update the weights that it changed, and return its reverse."""
        reverse = walk.apply(move)
        count = walk.changed(move, self.stale)
        if count == EVERY_MOVE:
            self.weigh_all(walk)
        else:
            for other in self.stale[:count]:
                self.weights.put(other, self.weigh(walk, other, walk.log_ratio(other)))
            self.weights.resum_above(self.stale[:count])
        return reverse


@inline
def _weigh_in_place(sampler: Weighing, walk: Walk, log_ratios: Floats) -> None:
    for move in range(len(log_ratios)):
        log_ratios[move] = sampler.weigh(walk, move, log_ratios[move])


@outline
def _weigh_in_bulk(sampler: Weighing, walk: Walk, log_ratios: Floats) -> None:
    _weigh_in_place(sampler, walk, log_ratios)
