"""The Potts model: energy = -Σ J [x_i = x_j].

Its magnetization is (q · the commonest colour's share - 1) / (q - 1). Colours are interchangeable,
so they are reported under a rotation that is drawn afresh for each reading.
"""

from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import fill, unsigned
from dmcmc_cli.mcmc.graph import Graph
from dmcmc_cli.mcmc.neighborhoods import SiteModel, SiteWalk
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.mcmc.target import Costs
from dmcmc_cli.mcmc.walk import Position
from dmcmc_cli.targets.box import BoxTarget
from dmcmc_cli.targets.spins.graphs import graph_of
from dmcmc_cli.targets.spins.settings import PottsSettings
from dmcmc_cli.targets.spins.thermodynamics import MAGNETIC, responses, write_magnetic


class Totals(Record):
    energy: float = 0.0
    rotation: int = 0


class PottsModel(SiteModel):
    graph: Graph
    couplings: Floats
    beta: float
    totals: Totals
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
        self.totals.energy = 0.0
        for site in range(len(x)):
            self.counts[x[site]] += 1
            self.totals.energy -= 0.5 * self.agreement(x, site, x[site])
        return -self.beta * self.totals.energy

    def gain(self, x: Ints, site: int, value: int) -> float:
        return -self.beta * self.energy_change(x, site, value)

    def assign(self, x: Ints, site: int, value: int) -> float:
        change = self.energy_change(x, site, value)
        self.totals.energy += change
        self.counts[x[site]] -= 1
        self.counts[value] += 1
        x[site] = value
        return -self.beta * change

    def measure(self, x: Ints, log_target: float, out: Floats) -> None:
        q, most = len(self.counts), 0
        for count in self.counts:
            most = max(most, count)
        write_magnetic(out, self.totals.energy, (q * most / len(x) - 1.0) / (q - 1.0))


class PottsWalk(SiteWalk):
    def refresh(self, rng: Variates) -> bool:
        self.model.totals.rotation = rng.below(len(self.model.counts))
        return False

    def shown(self, site: int) -> int:
        colour, q = self.x[site] + self.model.totals.rotation, len(self.model.counts)
        return colour - q if colour >= q else colour

    def census(self, out: Floats, weight: float) -> None:
        for site in range(len(self.x)):
            out[unsigned(self.moves.box.offsets[site] + self.shown(site))] += weight

    def portray(self, out: Array) -> None:
        for site in range(len(out)):
            out[site] = self.shown(site)


class Potts(BoxTarget):
    rugged = True
    observables = MAGNETIC
    refresh_share = 40.0

    def __init__(self, settings: PottsSettings, neighborhood: NeighborhoodSettings) -> None:
        self.edges = edges = graph_of(settings)
        n, self.q, self.beta = edges.n_sites, settings.states, float(settings.inverse_temperature)
        super().__init__(np.zeros(n, np.int64), np.full(n, self.q - 1), neighborhood)
        self.state_names = edges.names or self.state_names
        self.graph, self.couplings = edges.both_ways()
        self.most_changed = self.moves.fan * self.graph.largest_neighbourhood()
        self.log_reference_mass, degree = self.log_n_states(np.inf), len(self.couplings) / n
        ratio = 5 + 2 * degree
        changed = self.moves.fan * (degree + 1) * (ratio + 15)
        self.costs = Costs(
            ratio, ratio, changed, n * ratio, 2 * n, observe=self.q, refresh=40 + self.q
        )

    def log_target(self, x: Array) -> float:
        return self.beta * float(self.edges.values @ (x[self.edges.first] == x[self.edges.second]))

    def basic_walk(self, x: Array) -> PottsWalk:
        model = PottsModel(
            self.graph, self.couplings, self.beta, Totals(), np.zeros(self.q, np.int64)
        )
        return PottsWalk(x, np.zeros(0), Position(), self.moves, model, self.graph.or_complete())

    def derived(self, mean: dict[str, Any], variance: dict[str, Any]) -> dict[str, Any]:
        return responses(self.beta, self.edges.n_sites, mean, variance)
