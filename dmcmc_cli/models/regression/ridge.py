"""A prior's precision matrix, which is diagonal but for a few columns that are tied together."""

from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats, Ints


class Ridge(NamedTuple):
    diagonal: Floats
    places: Ints  # of each column in `ties`. Place 0 is for those that are tied to none.
    ties: Floats  # the entries off the diagonal

    @classmethod
    def of(cls, diagonal: Floats) -> Ridge:
        return cls(diagonal, np.zeros(len(diagonal), np.int64), np.zeros((1, 1)))

    def of_columns(self, columns: Ints) -> Ridge:
        return Ridge(self.diagonal[columns], self.places[columns], self.ties)

    def add_to(self, block: Floats, rows: Ints, columns: Ints) -> None:
        own, at_row, at_column = np.intersect1d(rows, columns, True, return_indices=True)
        block[at_row, at_column] += self.diagonal[own]
        tied = np.flatnonzero(self.places[rows])
        block[tied] += self.ties[np.ix_(self.places[rows[tied]], self.places[columns])]

    def dense(self) -> Floats:
        return np.diag(self.diagonal) + self.ties[np.ix_(self.places, self.places)]

    def times(self, thetas: Floats) -> Floats:
        """Along the last axis."""
        product = thetas * self.diagonal
        if len(tied := np.flatnonzero(self.places)):
            places = self.places[tied]
            product[..., tied] += thetas[..., tied] @ self.ties[np.ix_(places, places)]
        return product
