"""A family's log likelihood, summed over the rows, as a function of the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.limits import thread_pool
from dmcmc_cli.models.regression.design import Design
from dmcmc_cli.models.regression.family import ExponentialFamily, Rows

_TILE = 2**15  # numbers that are worked on at once, so that they stay in cache


@dataclass
class Likelihood:
    family: ExponentialFamily
    matrix: Floats  # a row for each variable
    values: Floats
    rows_given: Callable[[float], Rows]  # the log of any dispersion
    sizes: Floats
    offsets: Floats | None
    constant: float

    @classmethod
    def of(cls, design: Design) -> Likelihood:
        """A row that stands for several is one with their sum for its value."""
        family, response = design.family, design.response
        values, rows_given = response.weights * response.values, family.rows(response)
        return cls(family, design.matrix, values, rows_given, *rows_given(0.0))

    def given(self, log_dispersion: float) -> Likelihood:
        return replace(self, **self.rows_given(log_dispersion)._asdict())

    def of_columns(self, columns: Ints) -> Likelihood:
        return replace(self, matrix=self.matrix[columns])

    @cached_property
    def _statistic(self) -> Floats:
        return self.matrix @ self.values

    def by_row(self, rows: slice, mean: Floats, root: Floats | None) -> tuple[Floats, ...]:
        """The mean of η; and the value, slope and curvature in η, averaged as in `expected`."""
        x, y, n = self.matrix[:, rows], self.values[rows], self.sizes[rows]
        eta = mean @ x
        shifted = eta if self.offsets is None else eta + self.offsets[rows]
        if root is None:
            cumulant, fitted, variance = self.family.at(shifted)
        else:
            spread = root.T @ x
            cumulant, fitted, variance = self.family.expected(
                shifted, np.einsum("ij,ij->j", spread, spread)
            )
        return eta, y * eta - n * cumulant, y - n * fitted, n * variance

    def expected(self, mean: Floats, root: Floats | None) -> tuple[float, Floats, Floats]:
        """The value, gradient and curvature, averaged over N(mean, root rootᵀ) or at `mean`."""

        def of_rows(rows: slice) -> tuple[Any, ...]:
            x, (_, values, slopes, curvatures) = self.matrix[:, rows], self.by_row(rows, mean, root)
            weighted = x * np.sqrt(curvatures)
            return values.sum(), x @ slopes, weighted @ weighted.T

        value, gradient, curvature = self._summed(of_rows, 2048, len(mean) ** 2 / 10 + 200)
        return value + self.constant, gradient, curvature

    def at(self, thetas: Floats, *, gradient: bool = False) -> tuple[Floats, Floats | None]:
        """The value at each row of `thetas`, and if asked for, the gradient."""
        count, d = thetas.shape
        width = max(128, min(d, 512))

        def of_rows(rows: slice) -> tuple[Any, ...]:
            x, n = np.ascontiguousarray(self.matrix[:, rows]), self.sizes[rows]
            values, slopes = np.empty(count), np.zeros((count, d * gradient))
            height = max(_TILE // len(n), min(d, 512))
            for start in range(0, count, height):
                tile = slice(start, start + height)
                eta = thetas[tile] @ x
                if self.offsets is not None:
                    eta += self.offsets[rows]
                if gradient:
                    slopes[tile] = (self.family.mean(eta) * n) @ x.T
                values[tile] = self.family.cumulant(np, eta) @ n
            return values, slopes

        values, slopes = self._summed(of_rows, 2 * width, count * (d / 20 + 5))
        values = thetas @ self._statistic - values + self.constant
        return values, self._statistic - slopes if gradient else None

    def _summed(self, of_rows: Callable[[slice], Any], block: int, row_cost: float) -> list[Any]:
        """Sums over blocks of rows, in an order that does not depend on the number of cores."""
        n = len(self.sizes)
        if n <= block:
            return list(of_rows(slice(None)))

        def of_share(starts: Any) -> list[Any]:
            totals = list(of_rows(slice(starts[0], starts[0] + block)))
            for start in starts[1:]:
                totals = [a + b for a, b in zip(totals, of_rows(slice(start, start + block)))]
            return totals

        starts = np.arange(0, n, block)
        if n * row_cost < 2e6:
            return of_share(starts)
        with thread_pool() as pool:
            shares = pool.map(of_share, np.array_split(starts, min(len(starts), 16)))
            return [sum(parts) for parts in zip(*shares)]
