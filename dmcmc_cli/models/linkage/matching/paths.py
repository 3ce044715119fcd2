"""An informed proposal that changes several links at once, along an alternating path.

A left record chooses a new partner, or none. The record that this displaces chooses in its turn,
and so on until no one is displaced. The partner that the first record gave up then does the same
from the other file, unless it was taken on the way, which closes a cycle. The reverse move starts
at the same record, and follows each end from the other file.

Records choose in proportion to rough link probabilities. Were those exact, and the candidate pairs
free of cycles, the whole test would reduce to that of the first record's choice.
"""

import math
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import Record, Struct
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import signed, unsigned
from dmcmc_cli.models.linkage.matching.beliefs import Beliefs, Ends

NONE = -1
LONGEST = 16  # links broken by one path
LEAST_ATTEMPT = 1 / 128
_CERTAIN = 2**24  # Shares are whole numbers, so that taking one from a total is exact.


class Side(Struct):
    """One file's records, each with its options: NONE, and then its pairs in order."""

    records: Ints  # by pair
    starts: Ints  # of each record's options
    options: Ints
    running_shares: Ints  # over a record's options
    pair_shares: Ints

    @classmethod
    def of(cls, records: Ints, linked: Floats, alone: Floats) -> Self:
        owners = np.append(np.arange(len(alone)), records)
        order, counts = np.argsort(owners, kind="stable"), np.bincount(owners)
        shares = 1 + (_CERTAIN * np.append(alone, linked)).astype(np.int64)
        running, ends = np.cumsum(shares[order]), np.cumsum(counts)
        running -= np.repeat(np.append(0, running[ends[:-1] - 1]), counts)
        options = np.maximum(order - len(alone), NONE)
        columns = records, np.append(0, ends), options, running, shares[len(alone) :]
        return cls(*(frozen(column, np.int32) for column in columns))

    def record_of(self, pair: int) -> int:
        return signed(self.records[unsigned(pair)])

    def share(self, record: int, option: int) -> int:
        if option == NONE:
            return self.running_shares[unsigned(self.starts[unsigned(record)])]
        return self.pair_shares[unsigned(option)]

    def total(self, record: int) -> int:
        return self.running_shares[unsigned(self.starts[unsigned(record + 1)] - 1)]

    def chance(self, record: int, old: int, new: int) -> float:
        """The probability that `choose` gives `new`."""
        return self.share(record, new) / (self.total(record) - self.share(record, old))

    def choose(self, record: int, old: int, rng: Variates) -> int:
        """Any option but `old`, by a binary search without branches."""
        place, skipped = signed(self.starts[unsigned(record)]), self.share(record, old)
        count = self.starts[unsigned(record + 1)] - place
        mass = rng.below(self.total(record) - skipped)
        while count > 1:
            half = count >> 1
            middle = unsigned(place + half - 1)
            passed = self.running_shares[middle] - skipped * (self.options[middle] >= old)
            place += half * (passed <= mass)
            count -= half
        return signed(self.options[unsigned(place)])


class Guide(Struct):
    """What all chains share of the proposal.

    The likelier a left record's option, the less often a visit proposes to leave it. So settled
    records cost little, and a rare state is still left at once.
    """

    left: Side
    right: Side
    log_attempts: Floats  # by left option, the chance of such a proposal

    @classmethod
    def of(cls, ends: Ends, believed: Beliefs, seen: Beliefs) -> tuple[Self, float]:
        """With the share of visits that will propose a path."""
        left, right = (Side.of(e, believed.linked, a) for e, a in zip(ends, believed.alone))
        counts = np.diff(left.starts)
        owners = np.repeat(np.arange(len(counts)), counts)
        guess, share = (
            np.where(left.options == NONE, beliefs.alone[0][owners], beliefs.linked[left.options])
            for beliefs in (believed, seen)
        )
        attempts = np.sqrt(1 - np.minimum(guess, share)).clip(LEAST_ATTEMPT)
        log_attempts = np.where(counts[owners] > 1, np.log(attempts), -np.inf)
        return cls(left, right, frozen(log_attempts, np.float32)), attempts @ share / len(counts)

    def log_attempt(self, left: int, option: int) -> float:
        """Pairs are numbered in the order of their left records."""
        alone = signed(self.left.starts[unsigned(left)])
        return self.log_attempts[unsigned(alone if option == NONE else left + 1 + option)]


class PathSums(Record):
    n_broken: int = 0
    n_made: int = 0
    there: float = 1.0  # the chance of proposing the path
    back: float = 1.0  # of proposing its reverse, if it has ends
    around: float = 1.0  # and if it is a cycle


class Path(Struct):
    guide: Guide
    sums: PathSums
    broken: Ints
    made: Ints

    @classmethod
    def empty(cls, guide: Guide) -> Self:
        return cls(guide, PathSums(), *np.zeros((2, LONGEST + 1), np.int64))

    def propose(self, start: int, left_links: Ints, right_links: Ints, rng: Variates) -> float:
        """Fill `broken` and `made`. Return the log Hastings ratio, or -inf for no path."""
        guide, sums, first = self.guide, self.sums, signed(left_links[unsigned(start)])
        sums.n_broken = sums.n_made = 0
        sums.there = sums.back = sums.around = 1.0
        self.sever(first)
        link = self.turn(guide.left, guide.right, right_links, start, first, rng)
        sums.back *= sums.around  # The first record begins the reverse move too.
        choice = self.made[0] if sums.n_made else NONE
        log_attempts = guide.log_attempt(start, choice) - guide.log_attempt(start, first)
        link = self.follow(guide.left, guide.right, right_links, link, rng)
        if link != NONE:
            return log_attempts + math.log(sums.around / sums.there) if link == first else -math.inf
        if first != NONE:
            released = guide.right.record_of(first)
            link = self.turn(guide.right, guide.left, left_links, released, first, rng)
            link = self.follow(guide.right, guide.left, left_links, link, rng)
        if link != NONE or sums.n_made > LONGEST:  # The reverse must break all that this makes.
            return -math.inf
        return log_attempts + math.log(sums.back / sums.there)

    def follow(self, own: Side, other: Side, other_links: Ints, link: int, rng: Variates) -> int:
        """Let displaced records choose. Return the link that could not be broken, if any."""
        while link != NONE and self.can_sever(link):
            self.sever(link)
            link = self.turn(own, other, other_links, own.record_of(link), link, rng)
        return link

    def turn(
        self, own: Side, other: Side, other_links: Ints, record: int, old: int, rng: Variates
    ) -> int:
        """One record's choice. Return the link that stands in its way."""
        sums, new = self.sums, own.choose(record, old, rng)
        sums.there *= own.chance(record, old, new)
        sums.around *= own.chance(record, new, old)
        if new == NONE:
            return NONE
        self.made[unsigned(sums.n_made)] = new
        sums.n_made += 1
        partner = other.record_of(new)
        rival = signed(other_links[unsigned(partner)])
        sums.back *= other.chance(partner, new, rival)
        return rival

    def can_sever(self, link: int) -> bool:
        for earlier in self.broken[: self.sums.n_broken]:
            if earlier == link:
                return False
        return self.sums.n_broken < LONGEST

    def sever(self, link: int) -> None:
        self.broken[unsigned(self.sums.n_broken)] = link
        self.sums.n_broken += link != NONE
