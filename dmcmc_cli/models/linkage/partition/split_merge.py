"""Splits that no group foresees, and the merges that undo them, by sequential allocation.

A cluster can drift, a record at a time, into halves that cut across its groups, and would stay so
for thousands of sweeps. So each pair that is nearly always together is watched. If it is apart, its
two clusters may merge. If it is together, then once in a while each of the cluster's other records
in turn takes the side of one of the two, by how well it fits there (Dahl & Newcomb 2022).
"""

from typing import Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import clip, exp, log, signed, unsigned
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.models.linkage.partition.state import NONE, Partition, sort

WATCHED = 0.9  # the least chance of a pair
SPLITTING = 1 / 128  # A pair that is together is tried with this chance, over its cluster's size.
MOST_NATS = 30.0  # by which a record may prefer one side


class SplitMerge(Kernel):
    pairs: Ints
    # Scratch:
    whole: Ints
    queue: Ints
    sides: Ints  # a row of records for each
    sizes: Ints
    scores: Floats

    @classmethod
    def of(cls, first: Ints, second: Ints, chances: Floats, most: int) -> Self:
        pairs = frozen(np.column_stack([first, second])[chances > WATCHED], np.int32)
        whole, queue = np.zeros((2, most), np.int64)
        sides = np.zeros((2, most), np.int64), np.zeros(2, np.int64), np.zeros(2)
        return cls(pairs, whole, queue, *sides)

    @outline
    def step(self, state: Partition, rng: Variates) -> bool:
        changed = False
        for pair in range(len(self.pairs)):
            one, other = signed(self.pairs[pair, 0]), signed(self.pairs[pair, 1])
            cluster = state.x[unsigned(one)]
            is_apart = cluster != state.x[unsigned(other)]
            if is_apart or rng.uniform() < SPLITTING / state.sizes[unsigned(cluster)]:
                changed |= self.attempt(state, one, other, rng)
        return changed

    @outline
    def attempt(self, state: Partition, one: int, other: int, rng: Variates) -> bool:
        home = signed(state.x[one])
        away = NONE if state.x[other] == home else signed(state.x[other])
        size = state.sizes[home] + (0 if away == NONE else state.sizes[away])
        if size > len(self.whole):
            return False
        whole = self.whole[: state.members(away, self.whole, state.members(home, self.whole, 0))]
        sort(whole)
        log_ratio = -self.allocate(state, whole, one, other, rng) - log(SPLITTING / size)
        log_ratio += self.log_prior_ratio(state, away == NONE)
        log_ratio += state.now.beta * (self.scores[0] + self.scores[1] - self.score(state, whole))
        if not rng.accepts(log_ratio if away == NONE else -log_ratio):
            return False
        left, right = self.sides[0][: self.sizes[0]], self.sides[1][: self.sizes[1]]
        if not (state.is_connected(left, self.queue) and state.is_connected(right, self.queue)):
            return False
        state.count(home, -1)
        if away == NONE:
            state.form(left)
            state.form(right)
        else:
            state.count(away, -1)
            state.form(whole)
        return True

    def allocate(self, state: Partition, whole: Ints, one: int, other: int, rng: Variates) -> float:
        """Draw the sides; or, if the two are apart, take them as they are. Return the log of the
        chance of drawing them."""
        sides, sizes, scores, log_chance = self.sides, self.sizes, self.scores, 0.0
        sides[0, 0], sizes[0], scores[0] = one, 1, 0.0
        sides[1, 0], sizes[1], scores[1] = other, 1, 0.0
        for record in whole:
            if record in (one, other):
                continue
            sides[0, sizes[0]] = sides[1, sizes[1]] = record
            left = self.score(state, sides[0][: sizes[0] + 1])
            right = self.score(state, sides[1][: sizes[1] + 1])
            odds = exp(clip(state.now.beta * (right - scores[1] - left + scores[0]), MOST_NATS))
            is_right = state.x[record] == state.x[other]
            if state.x[one] == state.x[other]:
                is_right = rng.uniform() < odds / (1.0 + odds)
            log_chance += log((odds if is_right else 1.0) / (1.0 + odds))
            scores[int(is_right)] = right if is_right else left
            sizes[int(is_right)] += 1
        return log_chance

    @outline
    def score(self, state: Partition, records: Ints) -> float:
        state.likelihood.tally.clear()
        for record in records:
            state.tally(record)
        return state.likelihood.of_tally(state.continuous.log_rates, 0)

    def log_prior_ratio(self, state: Partition, is_joined: bool) -> float:
        """Of the two sides over the whole, each beside the clusters that take no part."""
        a, b, by_size, apart = self.sizes[0], self.sizes[1], state.by_size, int(not is_joined)
        first = state.log_prior_of(a, by_size[a] - apart * (1 + (a == b)))
        second = state.log_prior_of(b, by_size[b] - apart * (1 + (a == b)) + (a == b))
        return first + second - state.log_prior_of(a + b, by_size[a + b] - is_joined)
