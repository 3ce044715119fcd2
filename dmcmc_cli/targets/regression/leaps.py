"""Moves that flip several predictors at once, between modes that single flips seldom connect."""

import math

import numpy as np

from dmcmc_cli.arrays import Array, Ints
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.mcmc.graph import Graph
from dmcmc_cli.mcmc.walk import Walk


class Leaps(Struct):
    """Each is a fixed set of predictors, and so its own reverse."""

    sets: Graph
    path: Ints  # scratch

    @classmethod
    def of(cls, masks: Array) -> "Leaps":
        """A row for each leap, and a column for each predictor."""
        leaps, predictors = np.nonzero(masks)
        sets = Graph.of_sorted_edges(leaps, predictors, len(masks))
        return cls(sets, np.zeros(masks.sum(axis=1).max(initial=0), np.int64))

    @outline
    def attempt(self, walk: Walk, slots: Ints, rng: Variates) -> bool:
        """A Metropolis step. `slots` has each predictor's move, or a negative number if none."""
        if len(self.path) == 0:
            return False
        length, done, log_ratio = self.lay_path(walk, slots, rng), 0, 0.0
        for slot in self.path[:length]:
            log_ratio += walk.log_ratio(slot)
            if log_ratio == -math.inf:
                break
            walk.apply(slot)
            done += 1
        if length > 0 and rng.accepts(log_ratio):
            return True
        for back in range(done - 1, -1, -1):
            walk.apply(self.path[back])
        return False

    def lay_path(self, walk: Walk, slots: Ints, rng: Variates) -> int:
        """Removals come first, so that no model on the way is singular unless the last is."""
        leap = rng.below(len(self.sets.starts) - 1)
        front, back = 0, self.sets.degree(leap)
        for member in self.sets.edges(leap):
            slot = slots[self.sets.others[member]]
            if slot < 0:
                return 0
            if walk.is_on(slot):
                self.path[front] = slot
                front += 1
            else:
                back -= 1
                self.path[back] = slot
        return self.sets.degree(leap)
