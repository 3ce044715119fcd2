"""The normal density on the integers of a box.

log π(x) = -(x - μ)ᵀ P (x - μ) / 2, where P is the inverse of the covariance. The walk caches the
gradient's negative, P (x - μ), which scores any step in constant time.
"""

from itertools import chain

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled.vector import unsigned
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.factors import Factors, Solution, moments, singles_then
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.neighborhoods import SiteDensity, SiteWalk
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.state import discrete_only
from dmcmc_cli.models.box import BoxModel
from dmcmc_cli.models.settings import GaussianSettings


class GaussianDensity(SiteDensity):
    centre: Floats
    diagonal: Floats  # of P
    graph: Graph  # the rest of P, with `couplings`
    couplings: Floats
    pull: Floats  # P (x - μ)

    def log_density(self, x: Ints) -> float:
        total = 0.0
        for i in range(len(x)):
            self.pull[i] = self.diagonal[i] * (x[i] - self.centre[i])
            for edge in self.graph.edges(i):
                j = self.graph.others[edge]
                self.pull[i] += self.couplings[edge] * (x[j] - self.centre[j])
            total += self.pull[i] * (x[i] - self.centre[i])
        return -0.5 * total

    def gain(self, x: Ints, site: int, value: int) -> float:
        i = unsigned(site)
        step = value - x[i]
        return -step * (self.pull[i] + 0.5 * step * self.diagonal[i])

    def assign(self, x: Ints, site: int, value: int) -> float:
        i = unsigned(site)
        gain, step = self.gain(x, site, value), value - x[i]
        x[i] = value
        self.pull[i] += step * self.diagonal[i]
        for edge in self.graph.edges(site):
            self.pull[self.graph.others[edge]] += step * self.couplings[edge]
        return gain


class Gaussian(BoxModel):
    def __init__(self, settings: GaussianSettings, neighborhood: NeighborhoodSettings) -> None:
        d = settings.dimension
        low, high = (np.resize(v, d).astype(np.int64) for v in (settings.low, settings.high))
        super().__init__(low, high, neighborhood)
        self.mean = np.resize(settings.mean, d).astype(float)
        if settings.cov is None:
            self.sd = np.resize(settings.sd or 1.0, d)
            self.diagonal, self.edges = self.sd**-2, (np.zeros(0, int),) * 2
            self.couplings = np.zeros(0)
        else:
            precision = np.linalg.inv(np.atleast_2d(settings.cov))
            self.sd = np.sqrt(np.diag(np.atleast_2d(settings.cov)))
            self.diagonal = np.diag(precision)
            sites, others = np.nonzero(precision - np.diag(self.diagonal))
            self.edges = sites, others
            self.couplings = precision[self.edges]
        self.graph = Graph.of_sorted_edges(*self.edges, d)
        self.readings = self.readings._replace(observables=self.variables)
        self.cost_of_a_state += 5 * len(self.couplings)

    def moves(self, tuning: Tuning) -> Moves:
        d, changed = len(self.mean), self.edits.fan * self.graph.largest_neighbourhood()
        degree = len(self.couplings) / d
        costs = Costs(4, 4 + degree, 8 * changed, d * (2 + degree), features=d, observe=2 * d)
        return self.box_moves(tuning, costs, most_changed=changed)

    def log_targets(self, xs: Array) -> Floats:
        offsets, (i, j) = xs - self.mean, self.edges
        return -0.5 * (
            offsets**2 @ self.diagonal + (offsets[:, i] * offsets[:, j]) @ self.couplings
        )

    def _offsets(self, i: int) -> Floats:
        """Of each of a coordinate's values from its mean."""
        return np.arange(self.sizes[i]) + (self.low[i] - self.mean[i])

    def factors(self) -> Factors:
        d, is_upper = len(self.mean), np.less(*self.edges)
        pairs, offsets = np.transpose(self.edges)[is_upper], self._offsets
        tables = chain(
            (-0.5 * self.diagonal[i] * offsets(i) ** 2 for i in range(d)),
            (
                -p * np.outer(*map(offsets, ends))
                for ends, p in zip(pairs, self.couplings[is_upper])
            ),
        )
        return Factors(self.low, self.sizes, d + len(pairs), singles_then(d, pairs), tables)

    def read_solution(self, solution: Solution) -> tuple[Floats, dict[str, tuple[float, float]]]:
        known, laws = {}, np.split(solution.marginals, np.cumsum(self.sizes)[:-1])
        for name, low, law in zip(self.variables, self.low, laws):
            mean, variance = moments(np.arange(len(law)), law)
            known[name] = low + mean, variance
        return solution.marginals, known

    def walk(self, x: Array) -> SiteWalk:
        shared = frozen(self.mean), frozen(self.diagonal), self.graph, frozen(self.couplings)
        density = GaussianDensity(*shared, pull=np.zeros(len(x)))
        return SiteWalk(*discrete_only(x), self.edits, density, self.graph.or_complete())

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        """Within four sds of the mean, however wide the box."""
        spread = self.mean + (4 * self.sd + 1) * np.array([[-1], [1]])
        low, high = np.clip(spread.round(), self.low, self.box.high).astype(np.int64)
        return rng.integers(low, high + 1).astype(self.dtype)
