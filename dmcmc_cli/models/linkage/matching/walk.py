"""The `link` neighborhood. Each candidate pair (i, j) is a move.

It deletes the link if it exists, and otherwise makes it. Whichever of i and j was linked drops
its partner; if both were, the two partners take each other, provided that they are a candidate
pair. Every reverse move is then a candidate pair too.
"""

import math

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Record, Struct, outline
from dmcmc_cli.compiled.vector import fill, signed, unsigned
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.state import Continuous
from dmcmc_cli.inference.walk import Walk
from dmcmc_cli.models.linkage.agreement import Agreement
from dmcmc_cli.models.linkage.matching.paths import NONE
from dmcmc_cli.models.linkage.matching.prior import MatchingPrior


class Pairs(Struct):
    lefts: Ints
    by_left: Graph  # A pair's number is its place here, and `others` its right record.
    by_right: Graph  # `others` are pairs' numbers.
    fixed: Floats  # the part of a link's log weight that no hyperparameter touches
    patterns: Ints
    levels: Ints  # by pattern and field, a place in `Agreement`; NONE for a blank

    def left_of(self, pair: int) -> int:
        return self.lefts[unsigned(pair)]

    def right_of(self, pair: int) -> int:
        return self.by_left.others[unsigned(pair)]

    def find(self, left: int, right: int) -> int:
        """A binary search without branches."""
        pair, count = self.by_left.starts[unsigned(left)], self.by_left.degree(left)
        while count > 1:
            half = count >> 1
            pair += half * (self.right_of(pair + half) <= right)
            count -= half
        return pair if count and self.right_of(pair) == right else NONE


class LinkSums(Record):
    links: int = 0
    fixed: float = 0.0
    # The last move's other two records, if it had any:
    other_left: int = NONE
    other_right: int = NONE


class Hyperparameters(Continuous):
    log_odds: Floats  # one number: those of any one link
    log_rates: Floats


class LinkWalk(Walk):
    """`x` is each left record's partner."""

    pairs: Pairs
    prior: MatchingPrior
    agreement: Agreement
    sums: LinkSums
    left_links: Ints  # each record's pair, or NONE
    right_links: Ints
    linked: Ints  # the links at each level
    pattern_weights: Floats

    def n_moves(self) -> int:
        return len(self.pairs.lefts)

    def evidence(self, pair: int) -> float:
        pattern = self.pairs.patterns[unsigned(pair)]
        return self.pairs.fixed[unsigned(pair)] + self.pattern_weights[unsigned(pattern)]

    def links_at(self, move: int) -> tuple[int, int]:
        left, right = self.pairs.left_of(move), self.pairs.right_of(move)
        return self.left_links[unsigned(left)], self.right_links[unsigned(right)]

    def leftovers(self, of_left: int, of_right: int) -> int:
        """The pair of the partners that a trade leaves."""
        return self.pairs.find(self.pairs.left_of(of_right), self.pairs.right_of(of_left))

    def log_ratio(self, move: int) -> float:
        (of_left, of_right), beta, gain = self.links_at(move), self.now.beta, self.evidence(move)
        if of_left == move:
            return -self.continuous.log_odds[0] - beta * gain
        if of_left == NONE and of_right == NONE:
            return self.continuous.log_odds[0] + beta * gain
        if of_left == NONE or of_right == NONE:
            return beta * (gain - self.evidence(max(of_left, of_right)))
        other = self.leftovers(of_left, of_right)
        if other == NONE:
            return -math.inf
        lost = self.evidence(of_left) + self.evidence(of_right)
        return beta * (gain + self.evidence(other) - lost)

    def apply(self, move: int) -> int:
        of_left, of_right = self.links_at(move)
        self.sums.other_left = self.sums.other_right = NONE
        if of_left == move:
            self.set_link(move, -1)
            return move
        if of_left != NONE:
            self.sums.other_right = self.pairs.right_of(of_left)
            self.set_link(of_left, -1)
        if of_right != NONE:
            self.sums.other_left = self.pairs.left_of(of_right)
            self.set_link(of_right, -1)
        if of_left != NONE and of_right != NONE:
            self.set_link(self.leftovers(of_left, of_right), 1)
        self.set_link(move, 1)
        return of_left if of_left != NONE else of_right if of_right != NONE else move

    def log_weight(self, links: Ints) -> float:
        total = 0.0
        for pair in links:
            total += self.continuous.log_odds[0] + self.now.beta * self.evidence(pair)
        return total

    @outline
    def set_link(self, pair: int, sign: int) -> None:
        pairs = self.pairs
        left, right = pairs.left_of(pair), pairs.right_of(pair)
        self.x[left] = right if sign > 0 else NONE
        self.left_links[left] = self.right_links[right] = pair if sign > 0 else NONE
        self.sums.links += sign
        self.sums.fixed += sign * pairs.fixed[pair]
        for level in pairs.levels[pairs.patterns[pair]]:
            if level != NONE:
                self.linked[level] += sign

    def changed(self, move: int, out: Ints) -> int:
        """Every pair of a record whose partner changed."""
        pairs, count = self.pairs, 0
        for left in (signed(pairs.left_of(move)), self.sums.other_left):
            if left != NONE:
                for pair in pairs.by_left.edges(left):
                    out[count] = pair
                    count += 1
        for right in (signed(pairs.right_of(move)), self.sums.other_right):
            if right != NONE:
                for edge in pairs.by_right.edges(right):
                    out[count] = pairs.by_right.others[edge]
                    count += 1
        return count

    def restore(self) -> None:
        fill(self.left_links, NONE)
        fill(self.right_links, NONE)
        fill(self.linked, 0)
        self.sums.links, self.sums.fixed = 0, 0.0
        for left in range(len(self.x)):
            if self.x[left] != NONE:
                self.set_link(self.pairs.find(left, self.x[left]), 1)
        self.weigh_patterns()

    def weigh_patterns(self) -> None:
        log_rates, weights = self.continuous.log_rates, self.agreement.weights
        for pattern in range(len(self.pattern_weights)):
            total = 0.0
            for level in self.pairs.levels[pattern]:
                if level != NONE:
                    total += weights[level] * log_rates[level]
            self.pattern_weights[pattern] = total

    def log_target(self) -> float:
        """With the hyperparameters integrated out, and relative to no links."""
        prior = self.prior.by_count[self.sums.links]
        learnt = self.agreement.log_marginal(self.linked) + self.agreement.log_within(self.linked)
        return prior + self.sums.fixed + learnt

    def log_likelihood(self) -> float:
        return self.sums.fixed + self.agreement.log_likelihood(
            self.linked, self.continuous.log_rates
        )


class LinkObserver(Observer):
    def observe(self, state: LinkWalk, out: Floats) -> None:
        out[0] = state.sums.links

    def add_features(self, state: LinkWalk, out: Floats, weight: float) -> None:
        for pair in state.left_links:
            if pair != NONE:
                out[unsigned(pair)] += weight
