"""How often a stranger agrees with each value, at each level.

A value's rate u has a gamma prior, whose mean is the field's rate among strangers, and is updated
by the records that agree with it, less the one that is being judged. So a common value has its own
frequency, and a value that no third record has is as telling as the field's values are unique.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.models.linkage.fields import BLANK, Field

SHAPE = 0.5  # of that prior. Good–Turing estimates for rare surnames are near it.
# Near values are counted among a sample of the records: about this many comparisons in all.
COMPARISONS, LEAST_SAMPLE, MOST_SAMPLE = 10**7, 50, 1000
COPIES = 4
_BATCH = 2**21


def counted_records(fields: Sequence[Field]) -> Array:
    """Many copies of one record would make its values seem common. So identical records count only
    up to a few more than the rest of the file would lead one to expect."""
    groups = np.zeros(n := len(fields[0].codes), np.int64)
    for field in fields:
        groups = pd.factorize(groups << 32 | field.codes)[0]
    sizes, expected = np.bincount(groups)[groups], np.full(n, float(n))
    for field in fields:
        others = (field.counts[field.codes] - sizes + 1) / (field.counts.sum() - sizes + 1).clip(1)
        expected *= np.where(field.codes == BLANK, 1, others)
    return pd.Series(groups).groupby(groups).cumcount().to_numpy() < COPIES * (1 + expected)


class Coincidences:
    def __init__(self, field: Field, is_counted: Array, rng: np.random.Generator) -> None:
        self.field, self.is_counted = field, is_counted
        counted = np.flatnonzero(is_counted & (field.codes != BLANK))
        self.counts = np.bincount(field.codes[counted], minlength=len(field.values))
        self.n = n = max(len(counted), 1)
        size = np.clip(COMPARISONS // len(field.values), LEAST_SAMPLE, MOST_SAMPLE)
        sample = rng.permutation(counted)[:size]
        self.is_sampled = np.isin(np.arange(len(field.codes)), sample)
        # By level, the share of the records that it is counted among; and by value, those counts.
        self.shares = np.pad(
            np.full(field.n_levels - 2, max(len(sample), 1) / n), 1, constant_values=1
        )
        self.hits = np.zeros((len(field.values), field.n_levels), np.float32)
        self.hits[:, 0] = self.counts - 1
        if field.n_levels > 2 and len(sample):
            self._count_near(*np.unique(field.codes[sample], return_counts=True))
        self.hits[:, -1] = (n - 1 - self.hits @ (1 / self.shares)).clip(0)

    def _count_near(self, sampled: Ints, repeats: Ints) -> None:
        field, height = self.field, max(1, _BATCH // len(sampled))
        for top in range(1, len(field.values), height):
            values = np.arange(top, min(top + height, len(field.values)))[:, None]
            levels = field.comparison.of_unequal(values, sampled)
            rows, columns = np.nonzero((levels < field.n_levels - 1) & (values != sampled))
            np.add.at(self.hits, (top + rows, levels[rows, columns]), np.float32(repeats[columns]))

    def stranger_rates(self, first: Ints, second: Ints, levels: Array, chances: Floats) -> Floats:
        """By level, with these pairs taken out as far as they are likely to be links."""
        chances = chances * (self.is_counted[first] & self.is_counted[second])
        size = self.field.n_levels
        seen = self.is_sampled[first] * 0.5 + self.is_sampled[second] * 0.5
        linked, sampled = (
            np.bincount(levels, w, size + 1)[:size] for w in (chances, chances * seen)
        )
        linked[1:-1] = sampled[1:-1]
        strangers = ((self.counts @ self.hits / 2 - linked).clip(0) + 1) / self.shares
        return strangers / strangers.sum()

    @property
    def rates_among_all(self) -> Floats:
        return self.stranger_rates(*np.zeros((4, 0), int))

    @property
    def rates_beyond_copies(self) -> Floats:
        """No other field can check a lone one, so a value that a few share is one entity's."""
        rates, common = self.rates_among_all, self.counts[self.counts > COPIES]
        rates[0] *= (common @ (common - 1) + 2) / (self.counts @ (self.counts - 1) + 2)
        return rates

    def odds(self, stranger_rates: Floats) -> Floats:
        """1 / u, by value and level. It is 1 at the blank's level."""
        others = (self.hits - self.shares).clip(0)
        odds = (self.n * self.shares + SHAPE / stranger_rates) / (others + SHAPE)
        return np.pad(odds.astype(np.float32), ((0, 0), (0, 1)), constant_values=1)
