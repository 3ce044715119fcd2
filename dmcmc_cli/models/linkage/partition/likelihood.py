"""How much likelier some records' values are for one entity than for strangers.

In one field, a cluster has n values, of which k are distinct, with counts n_v. Whether each value
repeats an earlier one follows a Pitman–Yor process, in which two agree with probability a. The
commonest value is the root, and each other one is a distortion at some level l of a source r. That
is the root; or, for a value wholly unlike it, the nearest commoner value, at a cost for the choice.

    L = PY(n_1, …, n_k) · Π_v u_0(v)^(1 - n_v) · Π_(v ≠ root) m_l / u_l(v, r).

For two records that is the ratio of `evidence`. A cluster scores Π L^w over the fields.
"""

import math

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, Struct, outline
from dmcmc_cli.compiled.vector import fill, log, signed, unsigned
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.models.linkage.agreement import Agreement
from dmcmc_cli.models.linkage.fields import BLANK

# log PY is a sum of terms for each n_v, for k and for n.
COPIES, KINDS, SIZE = range(3)


class Values(Struct):
    """Those of all the fields, numbered together. Within a field, the commoner come first."""

    codes: Ints  # by record and field
    odds: Floats  # 1 / u, by value and level
    surprises: Floats  # log(1 / u_0)
    near: Graph  # the values that are not wholly unlike each one, in order
    near_levels: Array
    weights: Floats  # by field
    agreement: Agreement  # among the levels after the first

    def level(self, field: int, a: int, b: int) -> int:
        for edge in self.near.edges(a):
            if self.near.others[edge] >= b:
                if self.near.others[edge] == b:
                    return signed(self.near_levels[edge])
                break
        return self.unlike(field)

    def unlike(self, field: int) -> int:
        return self.agreement.starts[field + 1] - self.agreement.starts[field]


class Tally(Struct):
    """The distinct values of some records, and their counts. Each has a row for each field."""

    values: Ints
    counts: Ints
    kinds: Ints

    @classmethod
    def empty(cls, n_fields: int, most: int) -> Tally:
        values, counts = np.zeros((2, n_fields, most), np.int32)
        return cls(values, counts, np.zeros(n_fields, np.int64))

    def clear(self) -> None:
        fill(self.kinds, 0)

    @outline
    def add(self, codes: Ints) -> None:
        for field in range(len(codes)):
            if codes[field] != BLANK:
                place, kinds = 0, self.kinds[field]
                while place < kinds and self.values[field, unsigned(place)] != codes[field]:
                    place += 1
                if place == kinds:
                    self.values[field, place], self.counts[field, place] = codes[field], 0
                    self.kinds[field] += 1
                self.counts[field, unsigned(place)] += 1

    def is_before(self, field: int, one: int, other: int) -> bool:
        """Of two places, by their counts here and then in the file."""
        values = self.values[field]
        counts = self.counts[field]
        a = unsigned(one)
        b = unsigned(other)
        return counts[a] > counts[b] or (counts[a] == counts[b] and values[a] < values[b])

    def root(self, field: int) -> int:
        root = 0
        for place in range(1, self.kinds[field]):
            root = place if self.is_before(field, place, root) else root
        return root


class Sums(Record):
    fixed: float = 0.0  # the part of the log likelihood that no hyperparameter touches
    largest: int = 1  # No cluster is larger. The terms are known up to twice this.


class Likelihood(Struct):
    """That of one cluster, and all that the hyperparameters need to know of all the clusters."""

    values: Values
    tally: Tally
    sums: Sums
    terms: Floats  # of log PY, by field, kind of term, and count
    uses: Ints  # of each of them
    linked: Ints  # the distortions at each level

    @classmethod
    def empty(cls, values: Values, most: int) -> Likelihood:
        shape, n_levels = (len(values.weights), 3, most + 1), len(values.agreement.priors)
        counts = np.zeros(shape, np.int32), np.zeros(n_levels, np.int64)
        return cls(values, Tally.empty(shape[0], most), Sums(), np.zeros(shape), *counts)

    def clear(self) -> None:
        self.sums.fixed, self.sums.largest = 0.0, 1
        fill(self.linked, 0)
        for field in range(len(self.uses)):
            for kind in range(3):
                fill(self.uses[field, kind], 0)

    @outline
    def of_tally(self, log_rates: Floats, sign: int) -> float:
        """The log likelihood ratio. With a sign, the cluster is also counted in or out."""
        values, tally, total = self.values, self.tally, 0.0
        for field in range(len(tally.kinds)):
            kinds, root = tally.kinds[field], tally.root(field)
            n, fixed, varying = 0, 0.0, 0.0
            for place in range(kinds):
                v, n_v = unsigned(tally.values[field, place]), tally.counts[field, place]
                n += n_v
                fixed += (n_v - 1) * values.surprises[v]
                varying += self.term(field, COPIES, n_v, sign)
                if place != root:
                    level, odds = self.distortion(field, place, root)
                    slot = unsigned(values.agreement.starts[field] + level - 1)
                    fixed, varying = fixed + log(odds), varying + log_rates[slot]
                    self.linked[slot] += sign
            varying += self.term(field, KINDS, kinds, sign) + self.term(field, SIZE, n, sign)
            total += values.weights[field] * (fixed + varying)
            self.sums.fixed += sign * values.weights[field] * fixed
        return total

    def distortion(self, field: int, place: int, root: int) -> tuple[int, float]:
        """Its level; and 1 / u, for either value being the true one, times its source's share."""
        values, tally = self.values, self.tally
        own, counts = tally.values[field], tally.counts[field]
        source, level, share = root, values.level(field, own[place], own[root]), 1.0
        if level == values.unlike(field) and tally.kinds[field] > 2:
            earlier = 0
            for other in range(tally.kinds[field]):
                if tally.is_before(field, other, place):
                    earlier += counts[other]
                    found = values.level(field, own[place], own[other])
                    if found < level or (found == level and tally.is_before(field, other, source)):
                        source, level = other, found
            share = 1.0 if source == root else counts[source] / earlier
        ends = unsigned(place), unsigned(source)
        odds = 0.0
        for end in ends:
            odds += counts[end] * float(values.odds[unsigned(own[end]), unsigned(level)])
        return level, share * odds / (counts[place] + counts[source])

    def term(self, field: int, kind: int, count: int, sign: int) -> float:
        if sign != 0:
            self.uses[field, kind, unsigned(count)] += sign
        return self.terms[field, kind, unsigned(count)]

    @outline
    def set_terms(self, field: int, a: float, discount: float, most: int) -> float:
        """For counts up to `most`. Return the field's log PY, summed over the clusters.

        `discount` is the process's d, as a share of 1 - a.
        """
        d, terms, total = discount * (1.0 - a), self.terms[field], 0.0
        theta = (1.0 - d) / a - 1.0
        for i in range(1, min(most, terms.shape[1] - 1)):
            terms[COPIES, i + 1] = terms[COPIES, i] + math.log(i - d)
            terms[KINDS, i + 1] = terms[KINDS, i] + math.log(theta + i * d)
            terms[SIZE, i + 1] = terms[SIZE, i] - math.log(theta + i)
            for kind in range(3):
                total += self.uses[field, kind, i + 1] * terms[kind, i + 1]
        return total
