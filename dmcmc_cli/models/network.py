"""A product of factors over discrete variables, read from a BIF or a UAI file."""

import math
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled.vector import unsigned
from dmcmc_cli.files.bif import read_bif
from dmcmc_cli.files.network import Network
from dmcmc_cli.files.uai import is_uai, read_uai
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.factors import Factors, Solution
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.model import Report
from dmcmc_cli.inference.modes.space import SiteSpace
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.neighborhoods import SiteDensity, SiteWalk
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.state import discrete_only
from dmcmc_cli.models.box import BoxModel, softened
from dmcmc_cli.models.observed import bounds_under, numbered, refuse_contradiction
from dmcmc_cli.models.settings import NetworkSettings
from dmcmc_cli.models.spins.binary import Qubo
from dmcmc_cli.models.spins.graphs import Edges


def network(settings: NetworkSettings, neighborhood: NeighborhoodSettings) -> BoxModel:
    text = settings.file.unzipped().text()
    found = (read_uai if is_uai(text) else read_bif)(text, settings.file.name)
    is_pairwise = set(found.sizes) == {2} and set(map(len, found.scopes)) in ({1, 2}, {2})
    is_plain = not (settings.evidence or found.states or neighborhood.kind == "step")
    if is_pairwise and is_plain and all(map(np.all, found.tables)):
        return PairwiseBinary(found, neighborhood)
    return MarkovNetwork(found, settings.evidence, neighborhood)


class PairwiseBinary(Qubo):
    """Positive factors of one or two bits are a QUBO, whose walk is several times faster."""

    observables = ()

    def __init__(self, network: Network, neighborhood: NeighborhoodSettings) -> None:
        terms, offset = [], 0.0
        for scope, table in zip(network.scopes, network.tables):
            i, j, energies = scope[0], scope[-1], -np.log(table).ravel()
            offset += energies[0]
            if len(scope) == 1:
                terms.append((i, i, energies[1] - energies[0]))
            else:
                neither, only_j, only_i, both = energies
                terms += [(i, i, only_i - neither), (j, j, only_j - neither)]
                terms.append((i, j, both - only_i - only_j + neither))
        first, second, values = map(np.array, zip(*terms))
        edges = Edges(len(network.names), first, second, values, network.names)
        super().__init__(edges, offset, 1.0, neighborhood)


class FactorDensity(SiteDensity):
    """`entries` caches each factor's present place in `logs`, which a change shifts by a stride."""

    logs: Floats
    firsts: Ints  # of each factor in `logs`
    factors: Graph  # of each variable
    strides: Ints  # beside `factors.others`
    entries: Ints

    def log_density(self, x: Ints) -> float:
        for factor in range(len(self.entries)):
            self.entries[factor] = self.firsts[factor]
        for site in range(len(x)):
            self.shift(site, x[site])
        total = 0.0
        for entry in self.entries:
            total += self.logs[unsigned(entry)]
        return total

    def shift(self, site: int, step: int) -> None:
        for use in self.factors.edges(site):
            self.entries[unsigned(self.factors.others[use])] += step * self.strides[use]

    def gain(self, x: Ints, site: int, value: int) -> float:
        step, total = value - x[unsigned(site)], 0.0
        for use in self.factors.edges(site):
            entry = self.entries[unsigned(self.factors.others[use])]
            moved = entry + step * self.strides[use]
            total += self.logs[unsigned(moved)] - self.logs[unsigned(entry)]
        return total

    def assign(self, x: Ints, site: int, value: int) -> float:
        gain = self.gain(x, site, value)
        self.shift(site, value - x[unsigned(site)])
        x[unsigned(site)] = value
        return gain


class MarkovNetwork(BoxModel):
    def __init__(self, network: Network, evidence: Any, neighborhood: NeighborhoodSettings) -> None:
        super().__init__(*bounds_under(network, evidence), neighborhood)
        refuse_contradiction(network, self.low, self.box.high)
        self.network, self.variables = network, network.names
        with np.errstate(divide="ignore"):
            self.logs = [np.log(table) for table in network.tables]
        self.soft_logs, least_possible = softened([np.ravel(logs) for logs in self.logs])
        self.readings = self.readings._replace(least_possible=least_possible)
        self.cost_of_a_state += 10 * sum(map(len, network.scopes))
        self.description = [
            f"{len(self.sizes):,} variables, {(self.sizes < network.sizes).sum():,} observed",
            f"{len(network.scopes):,} factors",
        ]

    def log_targets(self, xs: Array) -> Floats:
        total = np.zeros(len(xs))
        for scope, logs in zip(self.network.scopes, self.logs):
            total += logs[*xs.T[scope]]
        return total

    def factors(self) -> Factors:
        spans, scopes = list(map(slice, self.low, self.box.high + 1)), self.network.scopes
        tables = (logs[*(spans[i] for i in scope)] for scope, logs in zip(scopes, self.logs))
        has_zeros = not all(map(np.all, self.network.tables))
        return Factors(self.low, self.sizes, len(scopes), scopes, tables, has_zeros=has_zeros)

    def read_solution(self, solution: Solution) -> tuple[Floats, dict[str, tuple[float, float]]]:
        return solution.marginals, {}

    # Chains

    @cached_property
    def graph(self) -> Graph:
        pairs = {(i, j) for scope in self.network.scopes for i in scope for j in scope if i != j}
        sites, others = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
        return Graph.of_sorted_edges(sites, others, len(self.sizes))

    @cached_property
    def _density(self) -> FactorDensity:
        uses = sorted(
            (site, f, math.prod(logs.shape[i + 1 :]))
            for f, (scope, logs) in enumerate(zip(self.network.scopes, self.logs))
            for i, site in enumerate(scope)
        )
        sites, factors, strides = np.array(uses, np.int64).reshape(-1, 3).T
        return FactorDensity(
            logs=frozen(np.concatenate([[], *self.soft_logs])),
            firsts=frozen(np.cumsum([0, *map(len, self.soft_logs)])[:-1], np.int64),
            factors=Graph.of_sorted_edges(sites, factors, len(self.sizes)),
            strides=frozen(strides, np.int64),
            entries=np.zeros(len(self.logs), np.int64),
        )

    def walk(self, x: Array) -> SiteWalk:
        density = self._density._replace(entries=self._density.entries.copy())
        return SiteWalk(*discrete_only(x), self.edits, density, self.graph.or_complete())

    def moves(self, tuning: Tuning) -> Moves:
        n, uses, fan = len(self.sizes), sum(map(len, self.network.scopes)), self.edits.fan
        ratio, near = 4 + 1.5 * uses / n, fan * (1 + len(self.graph.others) / n)
        costs = Costs(ratio, 2 * ratio, near * (ratio + 20), 2 * uses, features=n)
        changed = fan * self.graph.largest_neighbourhood()
        return self.box_moves(tuning, costs, most_changed=changed, rugged=True)

    def site_space(self) -> SiteSpace:
        return super().site_space()._replace(graph=lambda: self.graph)

    # By name, where the file has names

    def _named(self, sites: Ints, values: Ints) -> Array:
        if self.network.states is None:
            return values
        firsts = np.cumsum(self.network.sizes) - self.network.sizes
        return np.array(list(chain(*self.network.states)), object)[firsts[sites] + values]

    def columns(self, snapshots: Array) -> Array:
        return self._named(np.arange(len(self.sizes)), snapshots)

    def marginals(self, sites: Ints, values: Ints, mean: Floats, mcse: Floats) -> pd.DataFrame:
        return super().marginals(sites, self._named(sites, values), mean, mcse)

    def report(self, estimates: Estimates) -> Report:
        report = super().report(estimates)
        return report._replace(main_table="marginals") if self.network.states else report

    def given_start(self, initial: Any) -> Array:
        if isinstance(initial, dict):
            given = numbered(
                self.network, {str(k): str(v) for k, v in initial.items()}, "run.initial"
            )
            initial = [given.get(i, low) for i, low in enumerate(self.low)]
        return super().given_start(initial)
