"""The normal density on the integers of a box.

log π(x) = -(x - μ)ᵀ P (x - μ) / 2, where P is the inverse of the covariance. The walk caches the
gradient's negative, P (x - μ), which scores any step in constant time.
"""

from typing import ClassVar, Self

import numpy as np
from pydantic import model_validator

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled.vector import unsigned
from dmcmc_cli.mcmc.graph import Graph
from dmcmc_cli.mcmc.neighborhoods import SiteModel, SiteWalk
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.mcmc.target import Costs
from dmcmc_cli.mcmc.walk import Position
from dmcmc_cli.schema import Numbers, at_key
from dmcmc_cli.targets.box import BoxTarget
from dmcmc_cli.targets.settings import TargetSettings


class GaussianSettings(TargetSettings):
    neighborhoods: ClassVar = ("step", "category", "flip", "flip_swap")

    mean: Numbers = 0.0
    sd: Numbers = None
    cov: Numbers = None
    low: Numbers
    high: Numbers

    @property
    def dimension(self) -> int:
        given = (self.mean, self.sd, self.cov, self.low, self.high)
        return max(len(value) if isinstance(value, list) else 1 for value in given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        d = self.dimension
        if self.sd is not None and self.cov is not None:
            raise at_key("cov", "give sd or cov, not both")
        for key in ("mean", "sd", "low", "high"):
            if np.shape(getattr(self, key)) not in ((), (d,)):
                raise at_key(key, f"give one number, or a list of {d}, as for the other keys")
        for key in ("low", "high"):
            if np.any(np.mod(getattr(self, key), 1)) or np.abs(getattr(self, key)).max() > 2**52:
                raise at_key(key, "the bounds must be whole numbers, below 2^52")
        if np.any(np.greater(self.low, self.high)):
            raise at_key("low", "it is above `high`. Exchange them")
        if self.sd is not None and np.min(self.sd) < 1e-100:
            raise at_key("sd", "it must be greater than 0")
        if self.cov is not None and not _is_covariance(np.atleast_2d(self.cov), d):
            raise at_key("cov", f"it must be a symmetric, positive definite {d} × {d} matrix")
        return self

    def build(self, neighborhood: NeighborhoodSettings) -> "Gaussian":
        return Gaussian(self, neighborhood)


def _is_covariance(matrix: Floats, d: int) -> bool:
    symmetric = matrix.shape == (d, d) and np.allclose(matrix, matrix.T, atol=0)
    return bool(symmetric and np.linalg.eigvalsh(matrix)[0] > 0)


class GaussianModel(SiteModel):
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


class Gaussian(BoxTarget):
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
        self.observables = self.state_names
        self.log_reference_mass = self.log_n_states(np.inf)
        self.most_changed = self.moves.fan * self.graph.largest_neighbourhood()
        degree = len(self.couplings) / d
        self.costs = Costs(
            ratio=4, apply=4 + degree, changed=8 * self.most_changed, restore=d * (2 + degree),
            census=d, observe=2 * d,
        )  # fmt: skip

    def log_target(self, x: Array) -> float:
        offset, (i, j) = x - self.mean, self.edges
        return -0.5 * float(self.diagonal @ offset**2 + self.couplings @ (offset[i] * offset[j]))

    def basic_walk(self, x: Array) -> SiteWalk:
        shared = frozen(self.mean), frozen(self.diagonal), self.graph, frozen(self.couplings)
        model = GaussianModel(*shared, pull=np.zeros(len(x)))
        dependence = self.graph.or_complete()
        return SiteWalk(x, np.zeros(0), Position(), self.moves, model, dependence)

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        """Within four sds of the mean, however wide the box."""
        spread = self.mean + (4 * self.sd + 1) * np.array([[-1], [1]])
        low, high = np.clip(spread.round(), self.low, self.box.high).astype(np.int64)
        return rng.integers(low, high + 1).astype(self.dtype)
