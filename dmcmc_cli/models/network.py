"""A product of factors over discrete variables, read from a UAI file."""

from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled.vector import unsigned
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.uai import Network, read_evidence, read_network
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.neighborhoods import SiteDensity, SiteWalk
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.state import discrete_only
from dmcmc_cli.models.box import BoxModel, softened
from dmcmc_cli.models.settings import NetworkSettings
from dmcmc_cli.models.spins.binary import Qubo
from dmcmc_cli.models.spins.graphs import Edges


def network(settings: NetworkSettings, neighborhood: NeighborhoodSettings) -> BoxModel:
    found = sizes, scopes, tables = read_network(settings.file)
    is_pairwise = set(sizes) == {2} and {len(scope) for scope in scopes} in ({1, 2}, {2})
    is_qubo = is_pairwise and all(map(np.all, tables)) and not settings.evidence
    if is_qubo and neighborhood.kind != "step":
        return PairwiseBinary(found, neighborhood)
    return MarkovNetwork(found, settings.evidence, neighborhood)


class PairwiseBinary(Qubo):
    """Positive factors of one or two bits are a QUBO, whose walk is several times faster."""

    observables = ()

    def __init__(self, network: Network, neighborhood: NeighborhoodSettings) -> None:
        terms, offset = [], 0.0
        for scope, table in zip(network.scopes, network.tables):
            i, j, energies = scope[0], scope[-1], -np.log(table)
            offset += energies[0]
            if len(scope) == 1:
                terms.append((i, i, energies[1] - energies[0]))
            else:
                neither, only_j, only_i, both = energies
                terms += [(i, i, only_i - neither), (j, j, only_j - neither)]
                terms.append((i, j, both - only_i - only_j + neither))
        first, second, values = map(np.array, zip(*terms))
        names = [str(i) for i in range(len(network.sizes))]
        super().__init__(Edges(len(names), first, second, values, names), offset, 1.0, neighborhood)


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
        self.network = sizes, scopes, tables = network
        super().__init__(*_bounds(sizes, evidence), neighborhood)
        self.variables = [str(i) for i in range(len(sizes))]
        with np.errstate(divide="ignore"):
            logs, least_possible = softened([np.log(table) for table in tables])
        uses = sorted(
            (site, f, int(np.prod([sizes[later] for later in scope[i + 1 :]])))
            for f, scope in enumerate(scopes)
            for i, site in enumerate(scope)
        )
        sites, factors, strides = np.array(uses, np.int64).reshape(-1, 3).T
        firsts = frozen(np.cumsum([0, *map(len, logs)])[:-1], np.int64)
        self.shared = (
            frozen(np.concatenate([[], *logs])), firsts,
            Graph.of_sorted_edges(sites, factors, len(sizes)), frozen(strides, np.int64),
        )  # fmt: skip
        pairs = sorted({(i, j) for scope in scopes for i in scope for j in scope if i != j})
        ends = np.array(pairs, np.int64).reshape(-1, 2)
        self.graph = Graph.of_sorted_edges(ends[:, 0], ends[:, 1], len(sizes))
        self.readings = self.readings._replace(least_possible=least_possible)
        self.description = [
            f"{len(sizes):,} variables, {(self.sizes < sizes).sum():,} observed",
            f"{len(scopes):,} factors",
        ]

    def moves(self, tuning: Tuning) -> Moves:
        n, uses, fan = len(self.sizes), sum(map(len, self.network.scopes)), self.edits.fan
        ratio, near = 4 + 1.5 * uses / n, fan * (1 + len(self.graph.others) / n)
        costs = Costs(ratio, 2 * ratio, near * (ratio + 20), 2 * uses, features=n)
        changed = fan * self.graph.largest_neighbourhood()
        return self.box_moves(costs, most_changed=changed, rugged=True)

    def log_target(self, x: Array) -> float:
        sizes, scopes, tables = self.network
        entries = [
            table.reshape([sizes[i] for i in scope])[tuple(x[scope])]
            for scope, table in zip(scopes, tables)
        ]
        with np.errstate(divide="ignore"):
            return float(np.log(entries).sum())

    def walk(self, x: Array) -> SiteWalk:
        density = FactorDensity(*self.shared, np.zeros(len(self.network.scopes), np.int64))
        return SiteWalk(*discrete_only(x), self.edits, density, self.graph.or_complete())


def _bounds(sizes: list[int], evidence: Any) -> tuple[Ints, Ints]:
    low, high = np.zeros(len(sizes), np.int64), np.array(sizes) - 1
    observed = read_evidence(evidence) if isinstance(evidence, Source) else evidence or {}
    for variable, value in observed.items():
        if not (0 <= variable < len(sizes) and 0 <= value < sizes[variable]):
            raise InputError(
                f"target.evidence: the network has no variable {variable} with a value {value}. "
                "Both are numbered from 0."
            )
        low[variable] = high[variable] = value
    return low, high
