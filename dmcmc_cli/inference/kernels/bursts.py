"""Several moves at once, which cross the walls that a constraint or a steep penalty puts up.

A burst makes two to four moves at neighbouring sites, and then takes one Metropolis test. Its sites
are chosen with no regard to the state, so it is as likely as its reverse.
"""

import math
from typing import Any, Self

import numpy as np

from dmcmc_cli.arrays import Ints
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import signed
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.neighborhoods import NO_MOVE

LONGEST = 4
WALL = 8.0  # nats down, at which a move on its own is all but never made


class Counts(Record):
    crossings: int = 0  # bursts that were accepted, though their first move led into a wall
    easy_starts: float = 0.0  # first moves that would have been accepted on their own


class Bursts(Kernel):
    tries: int
    fan: int  # moves of a site
    graph: Graph  # with no rows if any site may follow any other
    counts: Counts
    path: Ints  # scratch: the moves made
    way_back: Ints

    @classmethod
    def of(cls, tries: int, fan: int, graph: Graph) -> Self:
        return cls(tries, fan, graph, Counts(), *np.zeros((2, LONGEST), np.int64))

    def is_reversible(self) -> bool:
        return True

    @outline
    def step(self, walk: Any, rng: Variates) -> bool:
        moved = False
        for _ in range(self.tries):
            moved |= self.burst(walk, rng)
        return moved

    def burst(self, walk: Any, rng: Variates) -> bool:
        before, length, made = walk.log_target(), self.lay_path(walk, rng), 0
        first = walk.log_ratio(self.path[0])
        self.counts.easy_starts += math.exp(min(first, 0.0))
        while made < length:
            self.way_back[made] = self.make(walk, self.path[made])
            if self.way_back[made] == NO_MOVE:
                break
            made += 1
        if 0 < made == length and rng.accepts(walk.now.beta * (self.arrive(walk) - before)):
            self.counts.crossings += first < -WALL
            return True
        for step in range(made - 1, -1, -1):
            self.make(walk, self.way_back[step])
        walk.now.log_target = before
        return False

    def lay_path(self, walk: Any, rng: Variates) -> int:
        """Return its length, which is 0 if it comes to a dead end or to a site twice."""
        u, n_sites, graph = rng.uniform(), walk.n_moves() // self.fan, self.graph
        length, site = 2 + (u < 0.5) + (u < 0.25), rng.below(n_sites)
        for step in range(length):
            for move in self.path[:step]:
                if move // self.fan == site:
                    return 0
            self.path[step] = site * self.fan + rng.below(self.fan)
            if len(graph.starts) == 0:
                site = rng.below(n_sites)
            elif graph.degree(site) > 0:
                site = signed(graph.others[graph.starts[site] + rng.below(graph.degree(site))])
        return length

    def make(self, walk: Any, move: int) -> int:
        return walk.apply(move) if walk.log_ratio(move) > -math.inf else NO_MOVE

    def arrive(self, walk: Any) -> float:
        return walk.log_target()


class BlindBursts(Bursts):
    """For a `DensityWalk`, which need not score the states on the way. They may be impossible."""

    def make(self, walk: Any, move: int) -> int:
        return walk.moves.edit(walk.x, move)

    def arrive(self, walk: Any) -> float:
        walk.restore()
        return walk.log_target()
