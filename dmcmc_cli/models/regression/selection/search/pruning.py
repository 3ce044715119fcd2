"""Scoring sets of columns by least squares, and pruning one to the best model within it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.compiled.vector import add_scaled
from dmcmc_cli.models.regression.selection.gram import GramSource
from dmcmc_cli.models.regression.selection.space import Space

RIDGE = 1e-9  # on unit columns, so that copies of one another can be pruned like any others
MOST_COLUMNS = 500
TALL = 20  # rows a column, past which it pays to go through them only once


class Candidate(NamedTuple):
    score: float
    strictness: float  # the share of each column's penalty that was charged
    columns: tuple[int, ...]


class LeastSquares:
    """A response, or a family's working response, on unit columns and with a sum of squares of 1.

    Least squares underrates a large model of another family, so that is also pruned leniently.
    """

    def __init__(
        self,
        space: Space,
        source: GramSource,
        total: float,
        g: float,
        strictnesses: Sequence[float],
        n: float,
        *,
        is_chancy: bool = True,  # whether a lasso may need many tries, as it does among few rows
    ) -> None:
        self.is_chancy = is_chancy
        self.n = n  # observations
        self.space, self.source, self.g, self.strictnesses = space, source, g, strictnesses
        self.scales = source.diagonal**-0.5
        self.products = source.products * self.scales / math.sqrt(total)
        self.always = space.always_columns
        self.owners = space.by_column(np.arange(space.n_predictors), -1)
        self.log_odds = np.append(space.prior.log_odds / space.widths, 0.0)[self.owners]
        self.most = min(space.n_rows // 2, MOST_COLUMNS) + len(self.always)
        if space.n_columns <= min(space.n_rows - 4, MOST_COLUMNS):
            self.most = space.n_columns
            self.source = source.condensed() if space.n_rows > TALL * self.most else source

    def block(self, columns: Ints, others: Ints) -> Floats:
        return self.source.block(columns, others) * np.outer(
            self.scales[others], self.scales[columns]
        )

    def gradient(self, columns: Ints, coefficients: Floats) -> Floats:
        """Each column's product with the residuals."""
        fitted = self.source.times(columns, coefficients * self.scales[columns])
        return self.products - self.scales * fitted

    def model_of(self, candidate: Candidate) -> Array:
        is_in = np.isin(np.arange(self.space.n_predictors), self.owners[list(candidate.columns)])
        return self.space.heredity.completed(is_in.astype(np.int8))

    def scores(self, order: Ints, unexplained: Floats) -> tuple[Floats, Floats]:
        """The fit and the penalty in the log posterior, for each leading part of `order`."""
        by_size, sizes = self.space.prior.by_size, np.arange(len(order) + 1) - len(self.always)
        fit = -0.5 * self.n * np.log(unexplained + unexplained[len(self.always)] / self.g + 1e-300)
        prior = by_size[sizes.clip(0, len(by_size) - 2)] + np.append(
            0, np.cumsum(self.log_odds[order])
        )
        return fit, np.where(sizes < 0, -np.inf, prior - 0.5 * math.log1p(self.g) * sizes)

    def prune(self, columns: Ints, gram: Floats | None = None) -> list[Candidate]:
        """Eliminate backwards, and keep the best model on the way."""
        order, unexplained = self._path(columns, gram)
        fit, penalty = self.scores(order, unexplained)
        sizes = [int(np.argmax(fit + share * penalty)) for share in self.strictnesses]
        return [
            Candidate(fit[k] + share * penalty[k], share, tuple(sorted(order[:k].tolist())))
            for k, share in zip(sizes, self.strictnesses)
        ]

    def as_it_is(self, columns: Ints) -> list[Candidate]:
        fit, penalty = self.scores(*self._path(columns, None))
        return [Candidate(fit[-1] + penalty[-1], 1.0, tuple(columns.tolist()))]

    def _path(self, columns: Ints, gram: Floats | None) -> tuple[Ints, Floats]:
        """The columns with the first to go last, and what each leading part leaves unexplained."""
        columns = np.asarray(columns, int)
        gram = self.block(columns, columns) if gram is None else gram
        # Among collinear columns, elimination survives rounding only in a symmetric inverse.
        half = np.linalg.inv(np.linalg.cholesky(gram + RIDGE * np.eye(len(gram))))
        inverse, products = half.T @ half, self.products[columns]
        coefficients, order, losses = inverse @ products, np.arange(len(gram)), np.zeros(len(gram))
        left = max(1 - products @ coefficients, 0.0)
        _eliminate(inverse, coefficients, self.owners[columns] < 0, order, losses)
        return columns[order], left + np.append(np.cumsum(losses[::-1])[::-1], 0.0)


@entry_point
def _eliminate(
    inverse: Floats, slopes: Floats, is_kept: Array, order: Ints, losses: Floats
) -> None:
    """Move the column that is least missed to the end, and take it out of the fit; and so on."""
    for last in range(len(order) - 1, -1, -1):
        pick, least = last, math.inf
        for i in range(last + 1):
            loss = slopes[i] ** 2 / abs(inverse[i, i])
            if loss < least and not is_kept[order[i]]:
                pick, least = i, loss
        for j in range(last + 1):
            inverse[pick, j], inverse[last, j] = inverse[last, j], inverse[pick, j]
        for i in range(last + 1):
            inverse[i, pick], inverse[i, last] = inverse[i, last], inverse[i, pick]
        order[pick], order[last] = order[last], order[pick]
        slopes[pick], slopes[last] = slopes[last], slopes[pick]
        row, pivot = inverse[last][:last], inverse[last, last]
        losses[last] = slopes[last] ** 2 / abs(pivot)
        add_scaled(slopes, -slopes[last] / pivot, row)
        for i in range(last):
            add_scaled(inverse[i], -row[i] / pivot, row)
