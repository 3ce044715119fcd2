"""A partition of the records, with what its moves need to know.

The prior learns how common each size of cluster is. It is a collapsed form of that of Betancourt,
Zanella & Steorts (2022): among M_s clusters of size s, one more has the weight
s! (M_s + 1 / (s (s + 1))). A cluster must be connected by candidate pairs.
"""

import math
from typing import Any

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import inline, outline
from dmcmc_cli.compiled.vector import fill, signed, unsigned
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.state import Continuous, State
from dmcmc_cli.models.linkage.partition.likelihood import Likelihood

NONE = -1


@inline
def size_prior(size: Any) -> Any:
    return 1.0 / (size * (size + 1))


@outline
def sort(records: Ints) -> None:
    """By insertion, since they are few and nearly in order."""
    for i in range(1, len(records)):
        while i > 0 and records[i - 1] > records[i]:
            records[i - 1], records[i] = records[i], records[i - 1]
            i -= 1


class Hyperparameters(Continuous):
    # By field: the chance that two records of one entity are equal, and the discount.
    agreements: Floats
    discounts: Floats
    log_rates: Floats


class Partition(State):
    """`x` gives each record the first record of its cluster, which is the cluster's name."""

    neighbours: Graph  # by candidate pairs
    agreement_priors: Floats  # by field, those of a beta law
    likelihood: Likelihood
    following: Ints  # the next record of the cluster, or NONE
    sizes: Ints  # by name
    by_size: Ints  # of clusters
    marks: Array  # scratch, which is left all false

    def restore(self) -> None:
        _restore(self)

    @outline
    def members(self, cluster: int, out: Ints, count: int) -> int:
        """Append them to the `count` records that `out` holds. Return the new count."""
        while cluster != NONE:
            out[unsigned(count)] = cluster
            cluster, count = signed(self.following[unsigned(cluster)]), count + 1
        return count

    def tally(self, record: int) -> None:
        self.likelihood.tally.add(self.likelihood.values.codes[unsigned(record)])

    @outline
    def count(self, cluster: int, sign: int) -> None:
        """In or out of the sums over clusters."""
        likelihood, size = self.likelihood, self.sizes[cluster]
        self.by_size[size] += sign
        if size > likelihood.sums.largest:
            likelihood.sums.largest = size
            self.follow_hyperparameters()
        if size > 1:
            likelihood.tally.clear()
            while cluster != NONE:
                self.tally(cluster)
                cluster = signed(self.following[cluster])
            likelihood.of_tally(self.continuous.log_rates, sign)

    @outline
    def form(self, records: Ints) -> None:
        """Make one cluster of these, whose own have been counted out. They are sorted in place."""
        sort(records)
        for i in range(len(records)):
            self.x[records[i]] = records[0]
            self.following[records[i]] = records[i + 1] if i + 1 < len(records) else NONE
        if len(records):
            self.sizes[records[0]] = len(records)
            self.count(signed(records[0]), 1)

    @outline
    def is_connected(self, records: Ints, queue: Ints) -> bool:
        if len(records) < 2:
            return True
        for record in records[1:]:
            self.marks[record] = True
        queue[0], done, reached = records[0], 0, 1
        while done < reached < len(records):
            for edge in self.neighbours.edges(queue[done]):
                other = unsigned(self.neighbours.others[edge])
                if self.marks[other]:
                    self.marks[other], queue[reached] = False, other
                    reached += 1
            done += 1
        for record in records:
            self.marks[record] = False
        return reached == len(records)

    def log_prior_of(self, size: int, others: int) -> float:
        """Of a cluster, beside so many others of its size."""
        return math.lgamma(size + 1.0) + math.log(others + size_prior(size))

    def log_py(self, field: int, a: float, discount: float) -> float:
        likelihood = self.likelihood
        log_py = likelihood.set_terms(field, a, discount, likelihood.sums.largest)
        return likelihood.values.weights[field] * log_py

    def log_prior_on(self, field: int, a: float) -> float:
        prior = self.agreement_priors[field]
        return (prior[0] - 1.0) * math.log(a) + (prior[1] - 1.0) * math.log(1.0 - a)

    def follow_hyperparameters(self) -> None:
        drawn, likelihood = self.continuous, self.likelihood
        for field in range(len(drawn.agreements)):
            a, discount = drawn.agreements[field], drawn.discounts[field]
            likelihood.set_terms(field, a, discount, 2 * likelihood.sums.largest)

    @outline
    def log_py_of_all(self) -> float:
        drawn, total = self.continuous, 0.0
        for field in range(len(drawn.agreements)):
            total += self.log_py(field, drawn.agreements[field], drawn.discounts[field])
        return total

    def log_target(self) -> float:
        """Given the agreements and the discounts, and relative to every record being alone."""
        likelihood = self.likelihood
        total = -math.lgamma(len(self.x) + size_prior(1)) + math.lgamma(size_prior(1))
        for size in range(1, likelihood.sums.largest + 1):
            count, prior = self.by_size[size], size_prior(size)
            total += (
                count * math.lgamma(size + 1.0) + math.lgamma(count + prior) - math.lgamma(prior)
            )
        total += likelihood.sums.fixed + self.log_py_of_all()
        return total + likelihood.values.agreement.log_marginal(likelihood.linked)

    def log_likelihood(self) -> float:
        likelihood, log_rates = self.likelihood, self.continuous.log_rates
        total = likelihood.sums.fixed + self.log_py_of_all()
        return total + likelihood.values.agreement.log_likelihood(likelihood.linked, log_rates)


@outline
def _restore(state: Partition) -> None:
    state.likelihood.clear()
    state.follow_hyperparameters()
    fill(state.following, NONE)
    fill(state.sizes, 0)
    fill(state.by_size, 0)
    for record in range(len(state.x) - 1, -1, -1):
        first = state.x[record]
        state.sizes[first] += 1
        if record == first:
            state.count(record, 1)
        else:
            state.following[record], state.following[first] = state.following[first], record


class PartitionObserver(Observer):
    """A feature for each candidate pair being together, and then for each record being alone."""

    pairs: Graph  # from each one's first record

    def observe(self, state: Partition, out: Floats) -> None:
        out[0] = 0.0
        for size in range(1, state.likelihood.sums.largest + 1):
            out[0] += state.by_size[size]

    def add_features(self, state: Partition, out: Floats, weight: float) -> None:
        alone = out[len(self.pairs.others) :]
        for record in range(len(state.x)):
            cluster = state.x[record]
            if state.following[record] != NONE:
                for pair in self.pairs.edges(record):
                    out[pair] += weight * (state.x[unsigned(self.pairs.others[pair])] == cluster)
            elif cluster == record:
                alone[record] += weight
