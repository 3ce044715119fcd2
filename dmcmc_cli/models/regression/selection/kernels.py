"""The kernels that run beside a selection's sampler."""

import math
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Ints
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.kernels.path import Path
from dmcmc_cli.inference.walk import BitWalk
from dmcmc_cli.models.regression.selection.walk import NO_SLOT, SelectionWalk

G_STEPS = 2
G_WIDTH = 3.5  # of a step in log g, in sds of its posterior, which are about 1 / √size
MOST_G = 1e100


class UpdateG(Kernel):
    """Random-walk Metropolis on log g, where it has a prior."""

    def step(self, state: Any, rng: Variates) -> bool:
        prior, fit, beta, g = state.marginal, state.factor.fit, state.now.beta, state.continuous.g
        for _ in range(G_STEPS):
            step = G_WIDTH / math.sqrt(1.0 + beta * fit.count) * rng.normal()
            old, new = g[0], g[0] * math.exp(step)
            gain = prior.log_bayes_factor(fit.explained, fit.count, new)
            gain -= prior.log_bayes_factor(fit.explained, fit.count, old)
            log_ratio = beta * gain + prior.log_prior(step, new) - prior.log_prior(0.0, old)
            if new < MOST_G and rng.accepts(log_ratio):
                g[0] = new
        state.follow_fit()
        return True


class Redraws(Record):
    redraws: int = 0


class RedrawSubset(Kernel):
    """A Gibbs draw of the subset: its predictors that are not in the model make way for others."""

    count: Redraws

    @classmethod
    def new(cls) -> RedrawSubset:
        return cls(Redraws())

    def step(self, state: SelectionWalk, rng: Variates) -> bool:
        if state.gram.n_subset == 0:
            return False
        redraw_subset(state, rng)
        self.count.redraws += 1
        return True

    def prepare(self, state: SelectionWalk, rng: Variates) -> None:
        """The subset was drawn for another model."""
        self.step(state, rng)


@outline
def redraw_subset(walk: SelectionWalk, rng: Variates) -> None:
    working = walk.working
    factor = walk.factor
    tail = walk.predictors.tail
    n_subset = walk.gram.n_subset
    for slot in range(n_subset):
        if not walk.is_on(slot):
            working.slots[working.predictors[slot]] = NO_SLOT
    for slot in range(n_subset):
        if not walk.is_on(slot):
            predictor = tail[rng.below(len(tail))]
            while working.slots[predictor] != NO_SLOT:
                predictor = tail[rng.below(len(tail))]
            walk.assign(slot, predictor)
    for a in range(factor.fit.count):
        for slot in range(n_subset):
            factor.rows[a, slot] = walk.gram.entry(working.columns, factor.active[a], slot)
    walk.unconditioned(n_subset)
    factor.rescore(n_subset)
    walk.mend()


class Leaps(Kernel):
    """Metropolis moves between modes. Each flips a fixed set of the core, so it undoes itself."""

    sets: Graph
    path: Path

    @classmethod
    def of(cls, sets: list[list[int]]) -> Leaps:
        sizes = [len(predictors) for predictors in sets]
        members = np.array([member for own in sets for member in sorted(own, reverse=True)], int)
        graph = Graph.of_sorted_edges(np.repeat(np.arange(len(sets)), sizes), members, len(sets))
        return cls(graph, Path.of_up_to(max(sizes, default=0)))

    def is_reversible(self) -> bool:
        return True

    @outline
    def step(self, walk: SelectionWalk, rng: Variates) -> bool:
        length = self.lay_path(walk, walk.working.slots, rng) if len(self.path.moves) else 0
        if length == 0:
            return False
        if rng.accepts(self.path.follow(walk, length)):
            return True
        self.path.retrace(walk)
        return False

    def lay_path(self, walk: BitWalk, slots: Ints, rng: Variates) -> int:
        """The length of the path, which is 0 if a predictor has no slot.

        Removals come first, so that no model on the way is singular unless the last is. They
        go from the last predictor to the first, and additions the other way, as heredity needs.
        """
        leap = rng.below(len(self.sets.starts) - 1)
        front, back = 0, self.sets.degree(leap)
        for member in self.sets.edges(leap):
            slot = slots[self.sets.others[member]]
            if slot == NO_SLOT:
                return 0
            if walk.is_on(slot):
                self.path.moves[front] = slot
                front += 1
            else:
                back -= 1
                self.path.moves[back] = slot
        return self.sets.degree(leap)
