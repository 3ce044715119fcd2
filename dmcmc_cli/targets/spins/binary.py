"""Targets on two-valued sites. Each is an Ising model underneath."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, frozen
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.numbers import as_matrix, read_bare
from dmcmc_cli.files.source import Source
from dmcmc_cli.mcmc.graph import Graph
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.mcmc.target import Costs, Findings
from dmcmc_cli.mcmc.walk import Position
from dmcmc_cli.targets.box import BoxTarget, indexed_names, whole_numbers
from dmcmc_cli.targets.spins.graphs import Edges, field_on, graph_of
from dmcmc_cli.targets.spins.settings import (
    BitsSettings,
    IsingSettings,
    UniformChances,
)
from dmcmc_cli.targets.spins.thermodynamics import MAGNETIC, responses
from dmcmc_cli.targets.spins.walks import GraphWalk, LatticeWalk, SpinWalk, Totals


class TwoValued(BoxTarget):
    """A state is bits, shown as `values`. A feature is the indicator of a bit."""

    rugged = True
    values = (0, 1)
    offset = 0.0
    refresh_share = 40.0
    lattice: tuple[int, bool] | None = None  # its width, and whether it wraps

    def __init__(
        self, edges: Edges, h: Floats, beta: float, neighborhood: NeighborhoodSettings
    ) -> None:
        n = edges.n_sites
        super().__init__(np.zeros(n, np.int64), np.ones(n, np.int64), neighborhood)
        self.edges, self.h, self.beta, self.n_features = edges, h, beta, n
        self.state_names = edges.names or indexed_names(n)
        self.log_reference_mass = n * math.log(2)
        total = 2 * np.abs(edges.values).sum() + np.abs(h).sum()
        if not beta * total < 1e150:
            raise InputError("target: its couplings and fields are too large. Rescale them.")
        unit = 2.0 ** (math.frexp(total + 1e-100)[1] - 50)
        self._h, couplings = (frozen(np.round(a / unit) * unit) for a in (h, edges.values))
        degree, symmetric = 2 * len(couplings) / n, not h.any()
        if self.lattice:
            self._coupling, self.most_changed = float(couplings[0]), 5
            self.costs = Costs(8, 6, 110, 5 * n, 0.3 * n, visit=2.5, stretch=30)
        else:
            self._graph, self._couplings = _adjacency(replace(edges, values=couplings))
            self.most_changed = self._graph.largest_neighbourhood()
            dense = len(self._couplings) == n * n
            apply, changed = (10 + 0.3 * n, 3 * n) if dense else (4 + degree, 20 * (degree + 1))
            self.costs = Costs(2, apply, changed, n * (2 + apply), 0.3 * n)
        if symmetric:
            self.costs = self.costs._replace(refresh=40 + self.costs.stretch)

    def describe(self) -> list[str]:
        lone = self.edges.n_sites - len(np.union1d(self.edges.first, self.edges.second))
        counts = f"{len(self.h):,} sites ({lone:,} with no edge), {len(self.edges.values):,} edges"
        return [f"{counts}, {'a' if self.h.any() else 'no'} field, beta {self.beta:g}"]

    def log_target(self, x: Array) -> float:
        s, edges = 2.0 * x - 1, self.edges
        coupling = edges.values @ (s[edges.first] * s[edges.second])
        return -self.beta * float(self.offset - coupling - self.h @ s)

    def basic_walk(self, x: Array) -> SpinWalk:
        symmetric = self.costs.refresh > 0
        energy = self._h, float(self.offset), float(self.beta), symmetric
        common = x, np.zeros(0), Position(), Totals(), *energy
        if not self.lattice:
            return GraphWalk(*common, self._graph, self._couplings, np.zeros(len(x)))
        width, wraps = self.lattice
        before, if_down, unless_up = np.zeros((3, width), np.int8)
        shape = width, 1 / width, self._coupling, int(wraps)
        return LatticeWalk(*common, *shape, np.zeros(width), before, if_down, unless_up)

    def state_columns(self, portraits: Array) -> Array:
        return np.array(self.values, np.int8)[portraits]

    def given_start(self, initial: Any) -> Array:
        given = whole_numbers(initial, self.edges.n_sites)
        for value in np.setdiff1d(given, self.values)[:1]:
            raise InputError(
                f"run.initial: a site is {self.values[0]} or {self.values[1]}, not {value}."
            )
        return self.possible_start((given == self.values[1]).astype(np.int8))

    def derived(self, mean: dict[str, Any], variance: dict[str, Any]) -> dict[str, Any]:
        return responses(self.beta, self.edges.n_sites, mean, variance)

    def tables(self, findings: Findings) -> dict[str, Any]:
        def marginals() -> pd.DataFrame:
            ones, mcse, n = findings.features.mean, findings.features.mcse, self.edges.n_sites
            both = np.column_stack([1 - ones, ones]).ravel()
            sites, values = np.arange(n).repeat(2), np.tile(self.values, n)
            return self.marginals(sites, values, both, mcse.repeat(2))

        return {"marginals": marginals}


def _adjacency(edges: Edges) -> tuple[Graph, Floats]:
    graph, couplings = edges.both_ways()
    if len(graph.or_complete().starts):
        return graph, couplings
    matrix = np.zeros((edges.n_sites,) * 2)
    matrix[edges.first, edges.second] = matrix[edges.second, edges.first] = edges.values
    return graph, frozen(matrix.ravel())


class Ising(TwoValued):
    values = (-1, 1)
    observables = MAGNETIC

    def __init__(self, settings: IsingSettings, neighborhood: NeighborhoodSettings) -> None:
        edges = graph_of(settings)
        field = field_on(edges, settings.field, settings.lattice)
        if settings.lattice and min(settings.lattice) >= 3:
            self.lattice = settings.lattice[1], settings.periodic
        super().__init__(edges, field, settings.inverse_temperature, neighborhood)


class Qubo(TwoValued):
    """With x = (1 + s) / 2, a term v x x' is v (1 + s + s' + s s') / 4, and s² = 1."""

    observables: Sequence[str] = ("energy", "ones")

    def __init__(
        self, terms: Edges, offset: float, beta: float, neighborhood: NeighborhoodSettings
    ) -> None:
        n, quarter, linear = terms.n_sites, terms.values / 4, terms.first == terms.second
        self.offset = offset + quarter.sum() + quarter[linear].sum()
        field = -np.bincount(terms.first, quarter, n) - np.bincount(terms.second, quarter, n)
        pairs, codes = np.unique(terms.pairs()[~linear], return_inverse=True)
        couplings = -np.bincount(codes, quarter[~linear], len(pairs)).astype(float)
        edges = Edges(n, pairs // n, pairs % n, couplings, terms.names)
        super().__init__(edges, field, beta, neighborhood)


class IndependentBits(TwoValued):
    rugged = False
    observables = ("ones",)

    def __init__(self, settings: BitsSettings, neighborhood: NeighborhoodSettings) -> None:
        given = settings.probabilities
        if isinstance(given, UniformChances):
            given = np.random.default_rng(0).uniform(given.low, given.high, given.size)
        p = np.atleast_1d(as_matrix(read_bare(given)) if isinstance(given, Source) else given)
        if p.size != max(p.shape) or ((p < 0) | (p > 1)).any():
            raise InputError("target.probabilities: give one row or column of numbers from 0 to 1.")
        self.chances = p = p.ravel()
        with np.errstate(divide="ignore"):  # A certain bit gets odds that round to certainty.
            off, on = np.maximum([np.log1p(-p), np.log(p)], -800.0)
        self.offset, none = -(off + on).sum() / 2, np.zeros(0, np.int64)
        super().__init__(Edges(len(p), none, none, np.zeros(0)), (on - off) / 2, 1.0, neighborhood)

    def log_target(self, x: Array) -> float:
        with np.errstate(divide="ignore"):
            return float(np.log(np.where(x, self.chances, 1 - self.chances)).sum())

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        certain = np.isin(self.chances, (0, 1))
        return np.where(certain, self.chances, super().dispersed_start(rng)).astype(np.int8)
