"""Which sites are near which."""

import numpy as np

from dmcmc_cli.arrays import Ints, frozen
from dmcmc_cli.compiled import Struct
from dmcmc_cli.compiled.vector import unsigned
from dmcmc_cli.inference.walk import EVERY_MOVE


class Graph(Struct):
    """Each site's neighbours, in compressed rows."""

    starts: Ints
    others: Ints

    @classmethod
    def of_sorted_edges(cls, sites: Ints, others: Ints, n_sites: int) -> Graph:
        starts = np.append(0, np.cumsum(np.bincount(sites, minlength=n_sites)))
        return cls(frozen(starts, np.int64), frozen(others, np.int32))

    @classmethod
    def complete(cls, n_sites: int) -> Graph:
        return cls.of_sorted_edges(*np.nonzero(~np.eye(n_sites, dtype=bool)), n_sites)

    @classmethod
    def none(cls) -> Graph:
        """With no rows. It stands for any graph so dense that its edges need not be listed."""
        return cls(frozen([], np.int64), frozen([], np.int32))

    def edges(self, site: int) -> range:
        return range(
            unsigned(self.starts[unsigned(site)]), unsigned(self.starts[unsigned(site + 1)])
        )

    def degree(self, site: int) -> int:
        return self.starts[unsigned(site + 1)] - self.starts[unsigned(site)]

    def largest_neighbourhood(self) -> int:
        return 1 + int(np.diff(self.starts).max())

    def or_complete(self) -> Graph:
        """No rows at all, if it is so dense that recomputing every ratio is the faster way."""
        n_sites = len(self.starts) - 1
        dense = 4 * (len(self.others) + n_sites) > n_sites**2
        return Graph.none() if dense else self

    def list_moves_near(self, site: int, fan: int, out: Ints) -> int:
        if len(self.starts) == 0:
            return EVERY_MOVE
        first, count = self.starts[unsigned(site)], 0
        for edge in range(first - 1, self.starts[unsigned(site + 1)]):
            other = site if edge < first else self.others[unsigned(edge)]
            for k in range(fan):
                out[unsigned(count)] = other * fan + k
                count += 1
        return count
