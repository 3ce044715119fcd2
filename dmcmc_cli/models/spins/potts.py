"""The Potts model: energy = -Σ J [x_i = x_j].

Its magnetization is (q · the commonest colour's share - 1) / (q - 1). Colours are interchangeable,
so they are reported under a rotation that is drawn afresh for each reading.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, inline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import fill, signed, unsigned
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.couplings import Couplings
from dmcmc_cli.inference.factors import Factors, Solution, singles_then
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.modes.space import SiteSpace
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.neighborhoods import BoxObserver, BoxWalk, SiteDensity, SiteWalk
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.state import discrete_only
from dmcmc_cli.models.box import BoxModel
from dmcmc_cli.models.spins.binary import METHODS
from dmcmc_cli.models.spins.graphs import graph_of
from dmcmc_cli.models.spins.settings import PottsSettings
from dmcmc_cli.models.spins.thermodynamics import MAGNETIC, Symmetry, responses, write_magnetic


@inline
def magnetization(most: Any, n: int, q: int) -> Any:
    return (q * most / n - 1.0) / (q - 1.0)


class Energy(Record):
    value: float = 0.0


class PottsDensity(SiteDensity):
    graph: Graph
    couplings: Floats
    beta: float
    energy: Energy
    counts: Ints  # of each colour

    def agreement(self, x: Ints, site: int, colour: int) -> float:
        total = 0.0
        for edge in self.graph.edges(site):
            total += self.couplings[edge] * (x[unsigned(self.graph.others[edge])] == colour)
        return total

    def energy_change(self, x: Ints, site: int, value: int) -> float:
        return self.agreement(x, site, x[unsigned(site)]) - self.agreement(x, site, value)

    def log_density(self, x: Ints) -> float:
        fill(self.counts, 0)
        self.energy.value = 0.0
        for site in range(len(x)):
            self.counts[x[site]] += 1
            self.energy.value -= 0.5 * self.agreement(x, site, x[site])
        return -self.beta * self.energy.value

    def gain(self, x: Ints, site: int, value: int) -> float:
        return -self.beta * self.energy_change(x, site, value)

    def assign(self, x: Ints, site: int, value: int) -> float:
        change = self.energy_change(x, site, value)
        self.energy.value += change
        self.counts[x[site]] -= 1
        self.counts[value] += 1
        x[site] = value
        return -self.beta * change

    def measure(self, x: Ints, out: Floats) -> None:
        q, most = len(self.counts), 0
        for count in self.counts:
            most = max(most, count)
        write_magnetic(out, self.energy.value, magnetization(most, len(x), q))


class PottsObserver(BoxObserver):
    symmetry: Symmetry

    def draw_symmetry(self, rng: Variates) -> None:
        self.symmetry.shift = rng.below(self.symmetry.order)

    def shown(self, colour: int) -> int:
        rotated, q = signed(colour) + self.symmetry.shift, self.symmetry.order
        return rotated - q if rotated >= q else rotated

    def add_features(self, state: BoxWalk, out: Floats, weight: float) -> None:
        for site in range(len(state.x)):
            out[unsigned(state.moves.box.offsets[site] + self.shown(state.x[site]))] += weight

    def snapshot(self, state: BoxWalk, out: Array) -> None:
        for site in range(len(out)):
            out[site] = self.shown(state.x[site])


class Potts(BoxModel):
    def __init__(self, settings: PottsSettings, neighborhood: NeighborhoodSettings) -> None:
        self.edges = edges = graph_of(settings)
        n, self.q, self.beta = edges.n_sites, settings.states, float(settings.inverse_temperature)
        super().__init__(np.zeros(n, np.int64), np.full(n, self.q - 1), neighborhood)
        self.variables = edges.names or self.variables
        self.cost_of_a_state += 3 * len(edges.values) + 2 * self.q
        self.graph, self.values = edges.both_ways()
        derived = partial(responses, self.beta, n)
        self.readings = self.readings._replace(observables=MAGNETIC, derived=derived)

    def log_targets(self, xs: Array) -> Floats:
        return self.beta * self.edges.agreement(xs)

    def readings_of(self, xs: Array) -> Floats:
        out, agreement = np.zeros((1 + len(MAGNETIC), len(xs))), self.edges.agreement(xs)
        counts = np.zeros((len(xs), self.q), np.int32)
        for colours in xs.T:
            counts[np.arange(len(xs)), colours] += 1
        out[0] = self.beta * agreement
        write_magnetic(out[1:], -agreement, magnetization(counts.max(axis=1), xs.shape[1], self.q))
        return out.T

    def factors(self) -> Factors:
        """Their total is minus the energy."""
        edges = self.edges
        scopes, tables = singles_then(0, edges.ends), (j * np.eye(self.q) for j in edges.values)
        number = len(edges.values)
        return Factors(self.low, self.sizes, number, scopes, tables, self.beta, tells_all=False)

    def read_solution(self, solution: Solution) -> tuple[Floats, dict[str, tuple[float, float]]]:
        return solution.marginals, {"energy": (-solution.total[0], solution.total[1])}

    @cached_property
    def as_pairs(self) -> Couplings:
        return Couplings.of(self.graph, self.beta * self.values, np.zeros(0), self.q)

    def walk(self, x: Array) -> SiteWalk:
        counts = np.zeros(self.q, np.int64)
        density = PottsDensity(self.graph, self.values, self.beta, Energy(), counts)
        return SiteWalk(*discrete_only(x), self.edits, density, self.graph.or_complete())

    def moves(self, tuning: Tuning) -> Moves:
        n, fan = self.edges.n_sites, self.edits.fan
        degree = len(self.values) / n
        ratio = 5 + 2 * degree
        changed = fan * (degree + 1) * (ratio + 15)
        costs = Costs(ratio, ratio, changed, n * ratio, 2 * n, observe=self.q, cluster=ratio)
        most_changed = fan * self.graph.largest_neighbourhood()
        return self.box_moves(
            tuning, costs, most_changed=most_changed, rugged=True, methods=METHODS
        )

    def site_space(self) -> SiteSpace:
        return super().site_space()._replace(graph=lambda: self.graph, n_colours=self.q)

    def observer(self, state: Any) -> PottsObserver:
        return PottsObserver(Symmetry(order=self.q))
