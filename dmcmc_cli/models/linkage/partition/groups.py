"""The groups of records that move together: the nodes of a single-linkage tree.

The tree joins records by their strongest pairs first. So its leaves are single records, and its
higher nodes are the parts in which a cluster would most likely split, and the clusters themselves.
It is fixed while chains sample, and affects only their speed.
"""

import numpy as np

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import Struct, entry_point, inline
from dmcmc_cli.compiled.vector import unsigned

# A group is tried in a sweep with so many times the chance of its less usual state.
ATTEMPT_FACTOR, LEAST_ATTEMPT = 4.0, 1 / 256
LEAST_JOINED = 0.005  # A node is no group if its own parts are together more seldom than this.
# A pair offers its other record's cluster as an option with so many times its chance.
OFFERING, LEAST_OFFER = 4.0, 0.02
JOINED = 0


class Groups(Struct):
    """A node's records are those whose rank is in a range. Its anchor is a record at its core,
    and its partner is the one outside by which it joins the rest of the tree."""

    ranks: Ints  # by record
    lows: Ints
    highs: Ints
    anchors: Ints
    partners: Ints
    # JOINED if those two are usually together, or else the most that the anchor's cluster holds:
    usual_sizes: Ints
    log_attempts: Floats  # while that holds. Otherwise every visit tries the group.

    @classmethod
    def of(cls, n: int, first: Ints, second: Ints, chances: Floats, guesses: Floats) -> Groups:
        """Guesses rank the pairs that the chances cannot."""
        order = np.argsort(-(np.round(chances, 2) * 1e6 + guesses), kind="stable")
        first, second, chances = first[order], second[order], chances[order]
        forest = Forest.grown(n, first, second, n)
        usual = Forest.grown(n, first[chances > 0.5], second[chances > 0.5], n)
        # The larger side of a join has no move that the smaller side or their union lacks.
        is_needed = (forest.sizes <= forest.sizes[::-1]) | (chances <= LEAST_JOINED)
        is_whole = (forest.sizes > 1) & (chances[forest.joins] > LEAST_JOINED)
        sides, pairs = np.nonzero((forest.sizes == 1) | is_whole & is_needed)
        # A sweep reads x in order.
        by_anchor = np.argsort(forest.cores[sides, pairs], kind="stable")
        sides, pairs, ranks = sides[by_anchor], pairs[by_anchor], forest.ranks()
        anchors, lows = forest.cores[sides, pairs], ranks[forest.heads[sides, pairs]]
        partners, homes = np.where(sides, first[pairs], second[pairs]), usual.parents[anchors]
        usual_sizes = np.where(
            homes == usual.parents[partners], JOINED, usual.counts[homes] * 3 // 2
        )
        return cls(
            ranks=frozen(ranks, np.int32),
            lows=frozen(lows, np.int32),
            highs=frozen(lows + forest.sizes[sides, pairs], np.int32),
            anchors=frozen(anchors, np.int32),
            partners=frozen(partners, np.int32),
            usual_sizes=frozen(usual_sizes, np.int32),
            log_attempts=_log_attempts(chances[pairs]),
        )

    def also_doubting(self, chances: Floats) -> Groups:
        """Given each group's chance of moving, by another measure."""
        log_attempts = np.maximum(self.log_attempts, _log_attempts(chances))
        return self._replace(log_attempts=frozen(log_attempts, np.float32))

    def holds(self, group: int, record: int) -> bool:
        return self.lows[group] <= self.ranks[unsigned(record)] < self.highs[group]

    def log_attempt(self, group: int, is_joined: bool, size: int) -> float:
        usual = self.usual_sizes[unsigned(group)]
        is_usual = is_joined if usual == JOINED else size <= usual
        return self.log_attempts[unsigned(group)] if is_usual else 0.0


def offers_of(n: int, first: Ints, second: Ints, chances: Floats, guesses: Floats) -> Floats:
    """A pair that warm-up has not seen may still be one of a record's best alternatives."""
    weights = np.exp(guesses.clip(-30, 30)) * (chances <= 0.5)
    totals = 1e-300 + np.bincount(first, weights, n) + np.bincount(second, weights, n)
    shares = weights / np.minimum(totals[first], totals[second])
    return np.maximum(OFFERING * chances, shares).clip(LEAST_OFFER, 1)


def joined(n: int, first: Ints, second: Ints, scores: Floats, most: int) -> Ints:
    """The partition that the pairs with a score above 0 make, taken from the highest."""
    order = np.argsort(-scores, kind="stable")[: (scores > 0).sum()]
    return Forest.grown(n, first[order], second[order], most).parents.astype(np.int32)


def _log_attempts(chances: Floats) -> Floats:
    attempts = ATTEMPT_FACTOR * np.minimum(chances, 1 - chances)
    return frozen(np.log(attempts.clip(LEAST_ATTEMPT, 1)), np.float32)


class Forest(Struct):
    """Kruskal's algorithm. Each tree lists its records, beginning with its root."""

    parents: Ints
    following: Ints
    lasts: Ints  # by root
    counts: Ints
    latest: Ints  # the pair that last made it grow
    innermost: Ints  # the record that was on the larger side of each of its joins
    # By end and pair, those facts about each tree that it joined; or a size of 0.
    heads: Ints
    sizes: Ints
    joins: Ints
    cores: Ints

    @classmethod
    def grown(cls, n: int, first: Ints, second: Ints, most: int) -> Forest:
        """By these pairs in turn, into trees of at most so many records."""
        by_record = np.arange(n), np.full(n, -1), np.arange(n), np.ones(n, np.int64)
        heads, sizes, joins, cores = np.zeros((4, 2, len(first)), np.int64)
        forest = cls(*by_record, np.zeros(n, np.int64), np.arange(n), heads, sizes, joins, cores)
        _grow(forest, first.astype(np.int64), second.astype(np.int64), most)
        return forest

    def ranks(self) -> Ints:
        """Of the records, such that every tree that there ever was is a range of them."""
        _rank(self, ranks := np.zeros(len(self.parents), np.int64))
        return ranks


@inline
def _root(parents: Ints, record: int) -> int:
    while parents[record] != record:
        parents[record] = parents[parents[record]]
        record = parents[record]
    return record


@entry_point
def _grow(forest: Forest, first: Ints, second: Ints, most: int) -> None:
    for pair in range(len(first)):
        a, b = _root(forest.parents, first[pair]), _root(forest.parents, second[pair])
        if a != b and forest.counts[a] + forest.counts[b] <= most:
            forest.heads[0, pair], forest.sizes[0, pair] = a, forest.counts[a]
            forest.heads[1, pair], forest.sizes[1, pair] = b, forest.counts[b]
            forest.joins[0, pair], forest.joins[1, pair] = forest.latest[a], forest.latest[b]
            forest.cores[0, pair], forest.cores[1, pair] = forest.innermost[a], forest.innermost[b]
            core = forest.innermost[a if forest.counts[a] >= forest.counts[b] else b]
            a, b = min(a, b), max(a, b)
            forest.latest[a], forest.innermost[a] = pair, core
            forest.parents[b], forest.following[forest.lasts[a]] = a, b
            forest.lasts[a], forest.counts[a] = forest.lasts[b], forest.counts[a] + forest.counts[b]
    for record in range(len(forest.parents)):  # A root is the first of its tree.
        forest.parents[record] = forest.parents[forest.parents[record]]


@entry_point
def _rank(forest: Forest, ranks: Ints) -> None:
    rank = 0
    for root in range(len(ranks)):
        record = root if forest.parents[root] == root else -1
        while record >= 0:
            ranks[record], record, rank = rank, forest.following[record], rank + 1
