"""One field of every record, and how well pairs of records agree on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.models.linkage.comparisons import BY_NAME, Exact

BLANK = 0  # the code of a blank value


@dataclass(frozen=True)
class Field:
    """Its levels are its comparison's. A pair with a blank is at one more."""

    name: str
    compare: str
    values: Array  # distinct and in order, after the blank
    codes: Ints  # by record, a place among them

    @cached_property
    def comparison(self) -> Exact:
        return BY_NAME[self.compare](self.values)

    @property
    def n_levels(self) -> int:
        return len(BY_NAME[self.compare].levels)

    @property
    def prior(self) -> Floats:
        return np.array(list(BY_NAME[self.compare].levels.values()), float)

    @cached_property
    def counts(self) -> Ints:
        """Of the records with each value. The blank's is 0."""
        return np.bincount(self.codes[self.codes != BLANK], minlength=len(self.values))

    @property
    def concentration(self) -> float:
        """The chance that two records have one value."""
        return float(((self.counts / max(self.counts.sum(), 1)) ** 2).sum())

    def levels(self, first: Ints, second: Ints) -> Array:
        """Of some pairs of records."""
        a, b = self.codes[first], self.codes[second]
        levels = np.where((a == BLANK) | (b == BLANK), np.uint8(self.n_levels), a != b)
        if self.n_levels > 2 and len(unequal := np.flatnonzero(levels == 1)):
            levels[unequal] = self.comparison.of_unequal(a[unequal], b[unequal])
        return levels
