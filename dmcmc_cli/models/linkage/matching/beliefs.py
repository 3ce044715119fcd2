"""Rough link probabilities, to guide proposals."""

from typing import NamedTuple, Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints

# Further rounds only harden the beliefs round a cycle of pairs, where they are too sure already.
ROUNDS = 10
_MOST_LOG_WEIGHT = 300.0
DOMINANT = 0.75  # a share that only one of a record's pairs can have

Ends = tuple[Ints, Ints]  # each pair's left record and right record


class Beliefs(NamedTuple):
    linked: Floats  # by pair
    alone: tuple[Floats, Floats]  # by left record, and by right

    @classmethod
    def completed(cls, linked: Floats, ends: Ends, sizes: tuple[int, int]) -> Self:
        left, right = ((1 - np.bincount(end, linked, n)).clip(0) for end, n in zip(ends, sizes))
        return cls(linked, (left, right))

    @classmethod
    def propagated(cls, log_weights: Floats, ends: Ends, sizes: tuple[int, int]) -> Self:
        """Belief propagation (Williams & Lau 2014), which is exact where pairs form no cycle.

        Vacancies only fall from round to round, so no record's beliefs sum to more than 1.
        """
        lefts, rights = (end.astype(np.intp) for end in ends)
        weights = np.exp(np.minimum(log_weights, _MOST_LOG_WEIGHT))
        vacancies = np.ones(len(weights))  # the chance that no rival holds a pair's right record
        for _ in range(ROUNDS):
            bids = weights / (1 + _sum_of_others(weights * vacancies, lefts))
            vacancies = 1 / (1 + _sum_of_others(bids, rights))
        left_alone = 1 / (1 + np.bincount(lefts, weights * vacancies, sizes[0]))
        right_alone = 1 / (1 + np.bincount(rights, bids, sizes[1]))
        odds = bids * vacancies
        return cls(odds / (1 + odds), (left_alone, right_alone))


def _sum_of_others(values: Floats, records: Ints) -> Floats:
    """Over a record's other pairs. To subtract a dominant term would leave no digits."""
    totals = np.bincount(records, values)[records]
    dominant = values > DOMINANT * totals
    return np.where(dominant, np.bincount(records, values * ~dominant)[records], totals - values)
