"""Models on two-valued sites. Each is an Ising model underneath."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.numbers import as_matrix, read_bare, refuse_blank_rows, refuse_numbered_header
from dmcmc_cli.files.source import Source
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.couplings import Couplings
from dmcmc_cli.inference.factors import Factors, Solution, moments, singles_then
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.model import Report
from dmcmc_cli.inference.modes.space import SiteSpace
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.state import discrete_only
from dmcmc_cli.models.box import BoxModel, indexed_names, whole_numbers
from dmcmc_cli.models.spins.graphs import Edges, field_on, graph_of, read_terms
from dmcmc_cli.models.spins.lattice import Lattice, LatticeScan, LatticeWalk
from dmcmc_cli.models.spins.settings import (
    BitsSettings,
    IsingSettings,
    QuboSettings,
    UniformChances,
)
from dmcmc_cli.models.spins.thermodynamics import MAGNETIC, Symmetry, responses, write_observables
from dmcmc_cli.models.spins.walk import GraphWalk, SpinObserver, SpinSums, SpinWalk

METHODS = ("scan", "rejection_free", "cluster")


class TwoValued(BoxModel):
    """A state is bits, shown as `values`. A feature is the indicator of a bit."""

    values = (0, 1)
    observables: Sequence[str]
    offset = 0.0

    def __init__(
        self, edges: Edges, h: Floats, beta: float, neighborhood: NeighborhoodSettings
    ) -> None:
        n = edges.n_sites
        super().__init__(np.zeros(n, np.int64), np.ones(n, np.int64), neighborhood)
        self.edges, self.h, self.beta = edges, h, beta
        self.variables = edges.names or indexed_names(n)
        self.cost_of_a_state += 3 * len(edges.values)
        self.readings = self.readings._replace(
            n_features=n, observables=self.observables, derived=partial(responses, beta, n)
        )
        lone = n - np.count_nonzero(np.bincount(np.append(edges.first, edges.second)))
        counts = f"{n:,} sites ({lone:,} with no edge), {len(edges.values):,} edges"
        self.description = [f"{counts}, {'a' if h.any() else 'no'} field, beta {beta:g}"]
        total = 2 * np.abs(edges.values).sum() + np.abs(h).sum()
        if not beta * total < 1e150:
            raise InputError("target: its couplings and fields are too large. Rescale them.")
        unit = 2.0 ** (math.frexp(total + 1e-100)[1] - 50)
        self.rounded_h = frozen(np.round(h / unit) * unit)
        self.rounded_edges = replace(edges, values=np.round(edges.values / unit) * unit)

    def energies(self, xs: Array) -> Floats:
        agreement = 2 * self.edges.agreement(xs) - self.edges.values.sum()
        return self.offset - agreement - np.einsum("si,i->s", 2 * xs - 1, self.h)

    def log_targets(self, xs: Array) -> Floats:
        return -self.beta * self.energies(xs)

    def _observe(self, energies: Floats, ones: Ints) -> Floats:
        """A row for each observable."""
        out = np.zeros((len(self.observables), len(ones)))
        write_observables(out, energies, ones, self.edges.n_sites)
        return out

    def readings_of(self, xs: Array) -> Floats:
        energies = self.energies(xs)
        return np.vstack([-self.beta * energies, self._observe(energies, xs.sum(axis=1))]).T

    def features_of(self, marginals: Floats) -> Floats:
        return marginals[1::2]

    def factors(self) -> Factors:
        """Their total is minus the energy."""
        n, spins = self.edges.n_sites, np.array([-1.0, 1.0])
        tables = chain(
            [np.array(-self.offset)],
            (h * spins for h in self.h),
            (j * np.outer(spins, spins) for j in self.edges.values),
        )
        return Factors(
            low=self.low,
            sizes=self.sizes,
            number=n + len(self.edges.values),
            scopes=chain([()], singles_then(n, self.edges.ends)),
            tables=tables,
            scale=self.beta,
            tells_all=not self.observables,
            wants_counts=bool(self.observables),
        )

    def read_solution(self, solution: Solution) -> tuple[Floats, dict[str, tuple[float, float]]]:
        chances, counts = self.features_of(solution.marginals), solution.counts
        if counts is None:
            known = {
                "ones": (chances.sum(), np.nan),
                "magnetization": (2 * chances.mean() - 1, np.nan),
            }
        else:
            by_count = self._observe(0 * counts, np.arange(len(counts)))
            known = {name: moments(row, counts) for name, row in zip(self.observables, by_count)}
        return chances, known | {"energy": (-solution.total[0], solution.total[1])}

    @cached_property
    def as_pairs(self) -> Couplings:
        graph, values = self.rounded_edges.both_ways()
        return Couplings.of(graph, 2 * self.beta * values, 2 * self.beta * self.rounded_h, 2)

    @cached_property
    def adjacency(self) -> tuple[Graph, Floats]:
        """A dense graph's couplings are a whole matrix."""
        edges = self.rounded_edges
        graph, values = edges.both_ways()
        if len(graph.or_complete().starts):
            return graph, values
        matrix = np.zeros((edges.n_sites,) * 2)
        matrix[edges.first, edges.second] = matrix[edges.second, edges.first] = edges.values
        return graph, frozen(matrix.ravel())

    def spin_fields(self, x: Array) -> tuple[Array, Any, Any, SpinSums, Floats, float, float]:
        """Those of any `SpinWalk`."""
        return *discrete_only(x), SpinSums(), self.rounded_h, float(self.offset), float(self.beta)

    def walk(self, x: Array) -> SpinWalk:
        return GraphWalk(*self.spin_fields(x), *self.adjacency, np.zeros(len(x)))

    def moves(self, tuning: Tuning) -> Moves:
        (graph, values), n = self.adjacency, self.edges.n_sites
        degree, is_dense = len(graph.others) / n, len(values) == n * n
        apply, changed = (10 + 0.3 * n, 3 * n) if is_dense else (4 + degree, 20 * (degree + 1))
        costs = Costs(2, apply, changed, n * (2 + apply), 0.3 * n, cluster=4 + 2 * degree + apply)
        is_coupled = bool(degree)
        return self.box_moves(
            tuning,
            costs,
            most_changed=graph.largest_neighbourhood(),
            rugged=is_coupled,
            methods=METHODS if is_coupled else METHODS[:2],
        )

    def site_space(self) -> SiteSpace:
        colours = 0 if self.h.any() else 2
        return super().site_space()._replace(graph=lambda: self.adjacency[0], n_colours=colours)

    def observer(self, state: Any) -> SpinObserver:
        return SpinObserver(Symmetry(order=1 if self.h.any() else 2))

    def columns(self, snapshots: Array) -> Array:
        return np.array(self.values, np.int8)[snapshots]

    def given_start(self, initial: Any) -> Array:
        given = whole_numbers(initial, self.edges.n_sites)
        for value in np.setdiff1d(given, self.values)[:1]:
            raise InputError(
                f"run.initial: a site is {self.values[0]} or {self.values[1]}, not {value}."
            )
        return self.possible_start((given == self.values[1]).astype(np.int8))

    def report(self, estimates: Estimates) -> Report:
        def marginals() -> pd.DataFrame:
            ones, mcse, n = estimates.features.mean, estimates.features.mcse, self.edges.n_sites
            both = np.column_stack([1 - ones, ones]).ravel()
            sites, values = np.arange(n).repeat(2), np.tile(self.values, n)
            return self.marginals(sites, values, both, mcse.repeat(2))

        return Report({"marginals": marginals})


class Ising(TwoValued):
    values = (-1, 1)
    observables = MAGNETIC

    def __init__(self, settings: IsingSettings, neighborhood: NeighborhoodSettings) -> None:
        edges, shape = graph_of(settings, "SPIN"), settings.lattice
        field = edges.field + field_on(edges, settings.field, shape)
        super().__init__(edges, field, settings.inverse_temperature, neighborhood)
        self.lattice = None
        if shape and len(shape) > 1 and min(shape) >= 3:
            self.lattice = Lattice.of(shape, settings.periodic, self.rounded_edges.values[0])

    def walk(self, x: Array) -> SpinWalk:
        if self.lattice is None:
            return super().walk(x)
        return LatticeWalk(
            *self.spin_fields(x), self.lattice, np.zeros(self.lattice.width, np.int8)
        )

    def moves(self, tuning: Tuning) -> Moves:
        if (lattice := self.lattice) is None:
            return super().moves(tuning)
        n, degree = self.edges.n_sites, lattice.degree()
        costs = Costs(
            2 * degree,
            6,
            22 * (degree + 1),
            n,
            0.3 * n,
            visit=2.5,
            cluster=1.5 * degree,
            stretch=30,
        )
        return self.box_moves(
            tuning,
            costs,
            most_changed=degree + 1,
            rugged=True,
            methods=METHODS,
            own_samplers={"scan": partial(LatticeScan.in_place_of, width=lattice.width)},
        )


def qubo(settings: QuboSettings, neighborhood: NeighborhoodSettings) -> Qubo:
    terms = read_terms(settings.terms)
    return Qubo(terms, settings.offset, settings.inverse_temperature, neighborhood)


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
    observables = ("ones",)

    def __init__(self, settings: BitsSettings, neighborhood: NeighborhoodSettings) -> None:
        given = settings.probabilities
        if isinstance(given, UniformChances):
            given = np.random.default_rng(0).uniform(given.low, given.high, given.size)
        if isinstance(given, Source):
            refuse_blank_rows(bare := read_bare(given, lambda names: names))
            refuse_numbered_header(table := bare.table, "probability")
            given = as_matrix(table)
        p = np.atleast_1d(given)
        if p.size != max(p.shape) or ((p < 0) | (p > 1)).any():
            raise InputError("target.probabilities: give one row or column of numbers from 0 to 1.")
        self.chances = p = p.ravel()
        with np.errstate(divide="ignore"):  # A certain bit gets odds that round to certainty.
            off, on = np.maximum([np.log1p(-p), np.log(p)], -800.0)
        self.offset, none = -(off + on).sum() / 2, np.zeros(0, np.int64)
        super().__init__(Edges(len(p), none, none, np.zeros(0)), (on - off) / 2, 1.0, neighborhood)

    def log_targets(self, xs: Array) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.where(xs, self.chances, 1 - self.chances)).sum(axis=1)

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        certain = np.isin(self.chances, (0, 1))
        return np.where(certain, self.chances, super().dispersed_start(rng)).astype(np.int8)
