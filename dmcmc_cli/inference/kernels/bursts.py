"""Several moves at once, which cross the walls that a constraint or a steep penalty puts up.

A burst makes two to four moves at neighbouring sites, and then takes one Metropolis test. Its sites
are chosen with no regard to the state, so it is as likely as its reverse. With a graph, that holds
only if no state on the way is barred: such a walk must soften its zeros, or leave paths unscored.
"""

import math
from typing import Any, Self

from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import signed
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.kernels.path import Path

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
    path: Path

    @classmethod
    def of(cls, tries: int, fan: int, graph: Graph) -> Self:
        return cls(tries, fan, graph, Counts(), Path.of_up_to(LONGEST))

    def is_reversible(self) -> bool:
        return True

    @outline
    def step(self, walk: Any, rng: Variates) -> bool:
        moved = False
        for _ in range(self.tries):
            moved |= self.burst(walk, rng)
        return moved

    def burst(self, walk: Any, rng: Variates) -> bool:
        length = self.lay_path(walk, rng)
        first = walk.log_ratio(self.path.moves[0])
        self.counts.easy_starts += math.exp(min(first, 0.0))
        if length == 0:
            return False
        if rng.accepts(self.path.follow(walk, length)):
            self.counts.crossings += first < -WALL
            return True
        self.path.retrace(walk)
        return False

    def lay_path(self, walk: Any, rng: Variates) -> int:
        """Return its length, which is 0 if it comes to a dead end or to a site twice."""
        u, n_sites, graph = rng.uniform(), walk.n_moves() // self.fan, self.graph
        length, site = 2 + (u < 0.5) + (u < 0.25), rng.below(n_sites)
        for step in range(length):
            for move in self.path.moves[:step]:
                if move // self.fan == site:
                    return 0
            self.path.moves[step] = site * self.fan + rng.below(self.fan)
            if len(graph.starts) == 0:
                site = rng.below(n_sites)
            elif graph.degree(site) > 0:
                site = signed(graph.others[graph.starts[site] + rng.below(graph.degree(site))])
        return length
