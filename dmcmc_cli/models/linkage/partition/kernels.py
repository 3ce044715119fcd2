"""One move reassigns a record, splits a cluster or merges two, as its group is small or large.

The *movers* are the records of a group that share a cluster with its anchor. They may go to any
cluster that one of them has a candidate pair with and that holds no other record of the group, or
be a cluster on their own. Wherever they go, the same group then has the same movers and the same
options. So an informed choice among the options is a Metropolised Gibbs step (Liu 1996).

Most clusters that a pair leads to are hopeless. So each is an option only with some probability,
its *offer*, and its weight is divided by that. The present cluster is always one.
"""

import math
from typing import Any, Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Record, Struct, entry_point, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import exp, signed, unsigned
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.kernels.sampler import Sampler
from dmcmc_cli.inference.kernels.scan import Scan
from dmcmc_cli.inference.kernels.slices import draw_from_slice
from dmcmc_cli.models.linkage.agreement import MOST_UNLIKE
from dmcmc_cli.models.linkage.partition.groups import Groups
from dmcmc_cli.models.linkage.partition.state import NONE, Partition

EDGE = 1e-9  # that a hyperparameter keeps from 0 and from 1


class Counts(Record):
    movers: int = 0
    stayers: int = 0
    options: int = 0


class Move(Struct):
    groups: Groups
    offers: Floats  # by edge of the state's graph. A cluster has the highest that leads to it.
    counts: Counts
    movers: Ints
    stayers: Ints  # the rest of their cluster
    queue: Ints  # scratch
    # Clusters, by name. The first is where the movers are now, and NONE is being on their own.
    options: Ints
    weights: Floats
    offered: Floats  # by cluster; scratch, which is left all 0

    @classmethod
    def empty(cls, groups: Groups, offers: Floats, most_members: int, most_options: int) -> Self:
        movers, stayers, queue = np.zeros((3, most_members), np.int64)
        options, weights = np.zeros(most_options + 2, np.int32), np.zeros(most_options + 2)
        offered = np.zeros(len(groups.ranks), np.float32)
        return cls(groups, offers, Counts(), movers, stayers, queue, options, weights, offered)

    @outline
    def list_options(self, state: Partition, group: int, rng: Variates) -> None:
        """With each one's weight set to its offer."""
        counts, home = self.counts, signed(state.x[self.groups.anchors[group]])
        counts.movers = counts.stayers = 0
        for record in self.queue[: state.members(home, self.queue, 0)]:
            if self.groups.holds(group, record):
                self.movers[counts.movers] = record
                counts.movers += 1
            else:
                self.stayers[counts.stayers] = record
                counts.stayers += 1
        options, offered, weights = self.options, self.offered, self.weights
        options[0], options[1], weights[0], weights[1] = NONE, NONE, 1.0, 1.0
        seen = count = 1 + (counts.stayers > 0)
        for mover in self.movers[: counts.movers]:
            for edge in state.neighbours.edges(mover):
                other = state.neighbours.others[edge]
                cluster = unsigned(state.x[unsigned(other)])
                if signed(cluster) == home and self.groups.holds(group, other):
                    continue
                if offered[cluster] == 0.0:
                    options[seen] = cluster
                    seen += 1
                offered[cluster] = max(offered[cluster], self.offers[edge])
        for cluster in options[count:seen]:
            offer, offered[cluster] = offered[cluster], 0.0
            if cluster == home:
                options[0], weights[0] = home, offer
            elif offer == 1.0 or rng.uniform() < offer:
                options[count], weights[count] = cluster, offer
                count += 1
        counts.options = count

    @outline
    def log_weight(self, state: Partition, group: int, option: int) -> float:
        """Against the movers being nowhere, and over the option's offer."""
        counts, likelihood, cluster = self.counts, state.likelihood, signed(self.options[option])
        size, log_weight, log_rates = 0, 0.0, state.continuous.log_rates
        likelihood.tally.clear()
        while cluster != NONE:
            if not self.groups.holds(group, cluster):
                state.tally(cluster)
                size += 1
            elif option > 0:
                return -math.inf
            cluster = signed(state.following[unsigned(cluster)])
        if size + counts.movers > len(self.movers):
            return -math.inf
        if size > 1:
            log_weight -= likelihood.of_tally(log_rates, 0)
        if size + counts.movers > 1:
            for mover in self.movers[: counts.movers]:
                state.tally(mover)
            log_weight += likelihood.of_tally(log_rates, 0)
        log_prior = state.log_prior_of(
            size + counts.movers, self.others(state, size + counts.movers)
        )
        if size > 0:
            log_prior -= state.log_prior_of(size, self.others(state, size) - 1)
        return log_prior + state.now.beta * log_weight - math.log(self.weights[option])

    def others(self, state: Partition, size: int) -> int:
        """The clusters of this size, once the movers are gone."""
        stayers = self.counts.stayers
        return state.by_size[size] - (size == self.counts.movers + stayers) + (size == stayers)

    @outline
    def weigh(self, state: Partition, group: int) -> float:
        """Set the options' weights. Return the sum of all but the present one's."""
        weights, highest, total = self.weights[: self.counts.options], -math.inf, 0.0
        for option in range(len(weights)):
            weights[option] = self.log_weight(state, group, option)
            highest = max(highest, weights[option])
        for option in range(len(weights)):
            weights[option] = exp(weights[option] - highest)
            total += weights[option] * (option > 0)
        return total

    def choose(self, state: Partition, group: int, rng: Variates) -> tuple[int, float]:
        """Another option than the present, and the log of its Metropolis ratio."""
        weights, total = self.weights[: self.counts.options], self.weigh(state, group)
        if total == 0.0:
            return 0, -math.inf
        chosen, left = 1, rng.uniform() * total
        while chosen < len(weights) - 1 and left >= weights[chosen]:
            chosen, left = chosen + 1, left - weights[chosen]
        rest = 1e-300
        for option in range(len(weights)):
            rest += weights[option] * (option != chosen)
        return chosen, math.log(total / rest) if weights[chosen] > 0.0 else -math.inf

    def log_attempt_from(self, state: Partition, group: int, option: int) -> float:
        """Once the movers are there."""
        target, partner = self.options[option], self.groups.partners[group]
        size = self.counts.movers + (0 if target == NONE else state.sizes[target])
        return self.groups.log_attempt(group, target == state.x[partner], size)

    @outline
    def make(self, state: Partition, option: int) -> bool:
        """Unless it would leave a cluster unconnected."""
        counts, target = self.counts, signed(self.options[option])
        stayers = self.stayers[: counts.stayers]
        joined = state.members(target, self.movers, counts.movers)
        if not state.is_connected(stayers, self.queue):
            return False
        if not state.is_connected(self.movers[:joined], self.queue):
            return False
        state.count(signed(state.x[self.movers[0]]), -1)
        if target != NONE:
            state.count(target, -1)
        state.form(stayers)
        state.form(self.movers[:joined])
        return True


@entry_point
def probe(move: Move, state: Partition, rng: Variates, out: Floats) -> None:
    """Each group's chance of being elsewhere, given the rest of this state."""
    for group in range(len(out)):
        move.list_options(state, group, rng)
        total = move.weigh(state, group)
        out[group] = total / (total + move.weights[0])


class NaiveMoves(Sampler):
    """A random group goes to a random option."""

    move: Move

    def step(self, state: Any, rng: Variates) -> bool:
        move, group = self.move, rng.below(len(self.move.groups.anchors))
        move.list_options(state, group, rng)
        if move.counts.options == 1:
            return False
        option = 1 + rng.below(move.counts.options - 1)
        log_ratio = move.log_weight(state, group, option) - move.log_weight(state, group, 0)
        return log_ratio > -math.inf and rng.accepts(log_ratio) and move.make(state, option)


class InformedMoves(NaiveMoves):
    def step(self, state: Any, rng: Variates) -> bool:
        move, group = self.move, rng.below(len(self.move.groups.anchors))
        move.list_options(state, group, rng)
        option, log_ratio = move.choose(state, group, rng)
        return log_ratio > -math.inf and rng.accepts(log_ratio) and move.make(state, option)


class GroupScan(Scan):
    """Visits the groups in order. A settled one is seldom tried, and a rare state is soon left."""

    move: Move

    def visit(self, state: Partition, first: int, thresholds: Floats, rng: Variates) -> int:
        accepted, groups, x = 0, self.move.groups, state.x
        for i in range(len(thresholds)):
            group = unsigned(first + i)
            cluster = x[unsigned(groups.anchors[group])]
            is_joined = cluster == x[unsigned(groups.partners[group])]
            size = state.sizes[unsigned(cluster)]
            if thresholds[i] < groups.log_attempt(first + i, is_joined, size):
                accepted += self.attempt(state, first + i, thresholds[i], rng)
        return accepted

    @outline
    def attempt(self, state: Partition, group: int, threshold: float, rng: Variates) -> bool:
        move = self.move
        move.list_options(state, group, rng)
        option, log_ratio = move.choose(state, group, rng)
        if option == 0:
            return False
        return threshold < log_ratio + move.log_attempt_from(state, group, option) and move.make(
            state, option
        )


class DrawHyperparameters(Kernel):
    """The rates by Gibbs, and the rest by slices that shrink from their whole range (Neal 2003)."""

    @outline
    def step(self, state: Partition, rng: Variates) -> bool:
        drawn, likelihood = state.continuous, state.likelihood
        agreement, rates = likelihood.values.agreement, drawn.log_rates
        for field in range(len(drawn.agreements)):
            bound = MOST_UNLIKE / (1.0 - drawn.agreements[field])
            agreement.draw_log_rates(field, bound, likelihood.linked, state.now.beta, rng, rates)
            least = 1.0 - MOST_UNLIKE / math.exp(rates[agreement.starts[field + 1] - 1])
            self.slice(state, field, drawn.agreements, max(least, EDGE), rng)
            self.slice(state, field, drawn.discounts, EDGE, rng)
        state.follow_hyperparameters()
        return True

    @outline
    def slice(
        self, state: Partition, field: int, values: Floats, low: float, rng: Variates
    ) -> None:
        level, start = self.log_density(state, field) - rng.exponential(), values[field]
        line = state, field, values, start
        draw_from_slice(self, line, level, low - start, 1.0 - EDGE - start, rng)

    def height(self, line: tuple[Partition, int, Floats, float], distance: float) -> float:
        state, field, values, start = line
        values[field] = start + distance
        return self.log_density(state, field)

    def log_density(self, state: Partition, field: int) -> float:
        a, discount = state.continuous.agreements[field], state.continuous.discounts[field]
        return state.log_prior_on(field, a) + state.now.beta * state.log_py(field, a, discount)
