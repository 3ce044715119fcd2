"""What samplers share.

A sampler runs a walk for a *stretch*, after which the state may be read. For a sampler that takes
steps, a stretch is a random number of them: such chains can be nearly periodic, and a fixed number
would see one phase only. For a jump process it is a fixed span of the process's own time, so that
states are met in proportion to their holding times and need no weights.
"""

from typing import Any, ClassVar, Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Record, Struct, inline, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.mcmc.balancing import Balancing
from dmcmc_cli.mcmc.target import Costs, Target
from dmcmc_cli.mcmc.walk import EVERY_MOVE, Ability, Walk
from dmcmc_cli.mcmc.weights import ListWeights, Weights


class Clock(Record):
    steps: int = 0
    accepted: int = 0
    limit: int = 0  # `run` pauses here, and goes on later as if it had not
    left: float = 0.0  # of the stretch


class Sampler(Struct):
    needs: ClassVar[frozenset[Ability]] = frozenset()
    continuous_time: ClassVar[bool] = False
    uses_balancing: ClassVar[bool] = False

    @classmethod
    def build(cls, target: Target, balancing: Balancing) -> Self:
        return cls()

    @staticmethod
    def step_cost(costs: Costs) -> float:
        """Rough nanoseconds a step."""
        return 5.0 + costs.ratio + 0.1 * costs.apply

    def step(self, walk: Walk, rng: Variates) -> bool:
        """Take one step, and return whether the state changed."""
        raise NotImplementedError

    def prepare(self, walk: Walk) -> None:
        """Catch up with a walk whose ratios were changed from outside."""

    def stretch(self, rng: Variates, length: float) -> float:
        return float(rng.around(int(length)))

    def run(self, walk: Walk, rng: Variates, clock: Clock) -> None:
        steps = min(int(clock.left), clock.limit - clock.steps)
        accepted = 0
        for _ in range(steps):
            accepted += self.step(walk, rng)
        clock.accepted += accepted
        clock.steps += steps
        clock.left -= steps


class Weighing(Sampler):
    """A sampler that holds a weight for every move."""

    weights: Any
    stale: Ints
    balancing: Balancing

    @classmethod
    def build(cls, target: Target, balancing: Balancing) -> Self:
        weights = ListWeights([]) if target.plain else Weights.empty(target.most_moves)
        return cls(weights, np.zeros(target.most_changed, np.int64), balancing)

    @staticmethod
    def step_cost(costs: Costs) -> float:
        return 30.0 + costs.ratio + costs.apply + costs.changed

    def weigh(self, walk: Walk, move: int, log_ratio: float) -> float:
        raise NotImplementedError

    def prepare(self, walk: Walk) -> None:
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
        """Apply a move, refresh the weights that it changed, and return its reverse."""
        reverse = walk.apply(move)
        count = walk.changed(move, self.stale)
        if count == EVERY_MOVE:
            self.prepare(walk)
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
