"""A product of factors over discrete variables, read from a UAI file."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import TypeAdapter, ValidationInfo
from pydantic.functional_validators import BeforeValidator

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled.vector import unsigned
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.uai import Network, read_evidence, read_network
from dmcmc_cli.mcmc.graph import Graph
from dmcmc_cli.mcmc.neighborhoods import SiteModel, SiteWalk
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.mcmc.target import Costs
from dmcmc_cli.mcmc.walk import Position
from dmcmc_cli.schema import File, Whole
from dmcmc_cli.targets.box import BoxTarget, softened
from dmcmc_cli.targets.settings import TargetSettings
from dmcmc_cli.targets.spins.binary import Qubo
from dmcmc_cli.targets.spins.graphs import Edges


def _evidence(value: Any, info: ValidationInfo) -> Any:
    kind: Any = dict[Whole, Whole] if isinstance(value, dict) else File
    return TypeAdapter(kind).validate_python(value, context=info.context)


class NetworkSettings(TargetSettings):
    neighborhoods: ClassVar = ("category", "flip", "step")

    file: File
    evidence: Annotated[Any, BeforeValidator(_evidence)] = None

    def build(self, neighborhood: NeighborhoodSettings) -> BoxTarget:
        network = sizes, scopes, tables = read_network(self.file)
        is_pairwise = set(sizes) == {2} and {len(scope) for scope in scopes} in ({1, 2}, {2})
        if (
            is_pairwise
            and all(map(np.all, tables))
            and not self.evidence
            and neighborhood.kind != "step"
        ):
            return PairwiseBinary(network, neighborhood)
        return MarkovNetwork(network, self.evidence, neighborhood)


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


class FactorModel(SiteModel):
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


class MarkovNetwork(BoxTarget):
    rugged = True

    def __init__(self, network: Network, evidence: Any, neighborhood: NeighborhoodSettings) -> None:
        self.network = sizes, scopes, tables = network
        super().__init__(*_bounds(sizes, evidence), neighborhood)
        self.state_names = [str(i) for i in range(len(sizes))]
        with np.errstate(divide="ignore"):
            logs, self.least_possible = softened([np.log(table) for table in tables])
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
        self.most_changed = self.moves.fan * self.graph.largest_neighbourhood()
        self.log_reference_mass = self.log_n_states(np.inf)
        ratio = 4 + 1.5 * len(uses) / len(sizes)
        near = self.moves.fan * (1 + len(pairs) / len(sizes))
        self.costs = Costs(ratio, 2 * ratio, near * (ratio + 20), 2 * len(uses), census=len(sizes))

    def describe(self) -> list[str]:
        observed = int((self.sizes < self.network.sizes).sum())
        return [
            f"{len(self.sizes):,} variables, {observed:,} observed",
            f"{len(self.network.scopes):,} factors",
        ]

    def log_target(self, x: Array) -> float:
        sizes, scopes, tables = self.network
        entries = [
            table.reshape([sizes[i] for i in scope])[tuple(x[scope])]
            for scope, table in zip(scopes, tables)
        ]
        with np.errstate(divide="ignore"):
            return float(np.log(entries).sum())

    def basic_walk(self, x: Array) -> SiteWalk:
        model = FactorModel(*self.shared, np.zeros(len(self.network.scopes), np.int64))
        return SiteWalk(x, np.zeros(0), Position(), self.moves, model, self.graph.or_complete())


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
