"""The tabu sampler (Power & Goldman 2019): a jump process that does not retrace its steps.

Every move is open or closed. Open moves, of total rate A, fire and become closed. The two sets
trade places at rate max(0, B - A), where B is the total rate of the closed ones.
"""

from typing import ClassVar, Self

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, Struct
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.kernels.rejection_free import RejectionFree
from dmcmc_cli.inference.kernels.sampler import Setting
from dmcmc_cli.inference.walk import Ability, Walk
from dmcmc_cli.inference.weights import Weights


class SidedWeights(Struct):
    """Two trees. A move's weight is in the tree of its side, and 0 in the other."""

    sides: Array
    first: Weights
    second: Weights

    def tree_of(self, side: bool) -> Weights:
        return self.second if side else self.first

    def put(self, move: int, weight: float) -> None:
        self.first.put(move, 0.0 if self.sides[move] else weight)
        self.second.put(move, weight if self.sides[move] else 0.0)

    def leaves(self, count: int) -> tuple[Floats]:
        self.second.leaves(count)
        return self.first.leaves(count)

    def resum(self) -> None:
        for move in range(len(self.sides)):
            self.put(move, self.first.of(move))
        self.first.resum()
        self.second.resum()

    def resum_above(self, moves: Ints) -> None:
        self.first.resum_above(moves)
        self.second.resum_above(moves)


class Direction(Record):
    open_side: bool = False


class Tabu(RejectionFree):
    needs: ClassVar = frozenset({Ability.SELF_INVERSE})

    direction: Direction

    @classmethod
    def build(cls, setting: Setting) -> Self:
        count, stale = setting.moves.most_moves, np.zeros(setting.moves.most_changed, np.int64)
        sides = np.random.default_rng(0).random(count) < 0.5  # Their law at equilibrium.
        weights = SidedWeights(sides, Weights.empty(count), Weights.empty(count))
        return cls(weights, stale, setting.balancing, Direction())

    @staticmethod
    def step_cost(costs: Costs) -> float:
        return 1.5 * RejectionFree.step_cost(costs)

    def is_reversible(self) -> bool:
        return False

    def event_rate(self) -> float:
        return max(self.weights.first.total(), self.weights.second.total())

    def step(self, walk: Walk, rng: Variates) -> bool:
        side = self.direction.open_side
        open_moves = self.weights.tree_of(side)
        if rng.uniform() * self.event_rate() >= open_moves.total():
            self.direction.open_side = not side
            return False
        move = open_moves.pick(rng.uniform())
        self.weights.sides[move] = not side
        self.make_move(walk, move)
        return True
