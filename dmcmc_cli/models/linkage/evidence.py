"""What agreement says about a pair of records, by a quick fit of the model for pairs.

A pair at level l of a field gains w log(m_l / u_l), where m is the level's rate among links, u is
its rate among strangers for those very values, and w is under 1 for a field that overlaps others.
The fit sets u and w for good. Its m only finds the candidates, and the chains then sample m.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.models.linkage.agreement import bounded_rates
from dmcmc_cli.models.linkage.chance import Coincidences, counted_records
from dmcmc_cli.models.linkage.fields import Field
from dmcmc_cli.models.linkage.look_alikes import LookAlikes

REFITS = 2  # of u
LEAST_ROUNDS, MOST_ROUNDS, ROUNDS_BY_PAIRS = 4, 16, 300_000  # of EM for m, before each
RULED_OUT = -1000.0  # a log weight


class Compared(NamedTuple):
    """Pairs of records, the first being the earlier."""

    first: Ints
    second: Ints
    levels: Array  # a row for each field

    @classmethod
    def of(cls, fields: Sequence[Field], first: Ints, second: Ints) -> Self:
        return cls(first, second, np.array([field.levels(first, second) for field in fields]))

    @classmethod
    def joined(cls, parts: Sequence[Compared]) -> Self:
        return cls(*(np.concatenate(column, axis=-1) for column in zip(*parts)))

    def part(self, which: Array) -> Compared:
        places = np.flatnonzero(which) if which.dtype == bool else which
        return Compared(self.first[places], self.second[places], self.levels.take(places, axis=1))

    def by_record(self, n: int, amounts: Floats) -> Floats:
        """The sum over each one's pairs."""
        return np.bincount(self.first, amounts, n) + np.bincount(self.second, amounts, n)

    def ranks(self, scores: Floats) -> Ints:
        """By end and pair, how many of that record's pairs score higher."""
        order = np.argsort(-scores, kind="stable")
        owners = np.column_stack([self.first[order], self.second[order]]).ravel()
        by_owner, ranks = np.argsort(owners, kind="stable"), np.empty((len(order), 2), np.int32)
        counts = np.bincount(owners)
        places = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
        ranks[order[by_owner >> 1], by_owner & 1] = places
        return ranks.T

    @property
    def keys(self) -> Ints:
        return self.first << 32 | self.second


class Linking(Protocol):
    """What one file and two differ in. Log weights include the prior odds."""

    def log_odds(self, links: float) -> float:
        """Of any one pair, where there are about so many links."""

    def chances(self, pairs: Compared, log_weights: Floats) -> Floats: ...

    def log_rivals(self, pairs: Compared, log_weights: Floats) -> Floats:
        """By record, the log weight that a further pair has to compete with."""

    def is_needed(self, pairs: Compared, log_weights: Floats) -> Array:
        """Whether each may be kept, however likely it seems on its own."""

    def worths(self, chances: Floats, shares: Floats, ceilings: Floats) -> Floats:
        """What is lost with each pair, given its odds against its stronger and its weaker rival."""


@dataclass(frozen=True)
class Evidence:
    """Each list has an item for each field."""

    fields: list[Field]
    coincidences: list[Coincidences]
    weights: Floats
    odds: list[Floats]  # 1 / u, by value and level
    rates: list[Floats]  # m, by level
    log_odds: float
    look_alikes: LookAlikes
    is_learnt: bool = True

    @classmethod
    def guessed(cls, fields: list[Field], log_odds: float) -> Evidence:
        is_counted, rng = counted_records(fields), np.random.default_rng(0)
        coincidences = [Coincidences(field, is_counted, rng) for field in fields]
        usual = [own.rates_among_all for own in coincidences]
        look_alikes = LookAlikes.among(fields, usual)
        if sum(np.count_nonzero(field.counts) > 1 for field in fields) == 1:
            usual = [own.rates_beyond_copies for own in coincidences]
        odds = [own.odds(rates) for own, rates in zip(coincidences, usual)]
        rates = [field.prior / field.prior.sum() for field in fields]
        return cls(fields, coincidences, np.ones(len(fields)), odds, rates, log_odds, look_alikes)

    def rarity(self, f: int, pairs: Compared) -> Floats:
        """log(1 / u), for either value being the true one."""
        odds, codes, levels = self.odds[f], self.fields[f].codes, pairs.levels[f]
        places = (odds.shape[1] * codes[end] + levels for end in (pairs.first, pairs.second))
        return np.log(0.5 * sum(map(odds.take, places)))

    def score(self, f: int, pairs: Compared) -> Floats:
        log_rates = np.log(np.append(self.rates[f], 1), dtype=np.float32)
        return self.rarity(f, pairs) + log_rates[pairs.levels[f]]

    def log_weights(self, pairs: Compared) -> Floats:
        total = np.where(self.are_apart(pairs), RULED_OUT, self.log_odds)
        for f, weight in enumerate(self.weights):
            total += weight * self.score(f, pairs)
        return total

    def are_apart(self, pairs: Compared) -> Array:
        return self.look_alikes.are_apart(pairs.levels)

    def level_counts(self, pairs: Compared, chances: Floats) -> list[Floats]:
        return [
            np.bincount(levels, chances, field.n_levels + 1)[:-1]
            for field, levels in zip(self.fields, pairs.levels)
        ]

    def fitted(self, pairs: Compared, linking: Linking) -> Evidence:
        evidence = self
        for _ in range(REFITS):
            rarities = replace(evidence, rates=[1 + 0 * m for m in self.rates], log_odds=0.0)
            rarity = rarities.log_weights(pairs)
            for _ in range(
                np.clip(ROUNDS_BY_PAIRS // (len(rarity) + 1), LEAST_ROUNDS, MOST_ROUNDS)
            ):
                log_weights = rarity + evidence.log_odds
                for weight, m, levels in zip(self.weights, evidence.rates, pairs.levels):
                    log_weights += (weight * np.log(np.append(m, 1))).take(levels)
                chances = linking.chances(pairs, log_weights)
                rates = self._rates_given(pairs, chances) if self.is_learnt else self.rates
                evidence = replace(evidence, rates=rates, log_odds=linking.log_odds(chances.sum()))
            if self.is_learnt:
                evidence = replace(evidence, odds=self._odds_given(pairs, chances))
        return evidence

    def _rates_given(self, pairs: Compared, chances: Floats) -> list[Floats]:
        counts = zip(self.fields, self.level_counts(pairs, chances))
        return [bounded_rates(field.prior + linked) for field, linked in counts]

    def _odds_given(self, pairs: Compared, chances: Floats) -> list[Floats]:
        return [
            own.odds(own.stranger_rates(pairs.first, pairs.second, levels, chances))
            for own, levels in zip(self.coincidences, pairs.levels)
        ]
