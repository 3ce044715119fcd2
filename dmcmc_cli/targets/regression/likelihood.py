"""The logistic likelihood, and its expectations under a Gaussian linear predictor.

The logistic function is a mixture of normal distribution functions to within 3e-9 (Monahan &
Stefanski 1992), which makes those expectations closed-form however wide the Gaussian is.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, gammaln, ndtr

from dmcmc_cli.arrays import Floats
from dmcmc_cli.limits import cores

_SHARES = np.array([
    0.003246343272134, 0.051517477033972, 0.195077912673858, 0.315569823632818,
    0.274149576158423, 0.131076880695470, 0.027912418727972, 0.001449567805354,
])  # fmt: skip
_SLOPES = np.array([
    1.365340806296348, 1.059523971016916, 0.830791313765644, 0.650732166639391,
    0.508135425366489, 0.396313345166341, 0.308904252267995, 0.238212616409306,
])  # fmt: skip
_VARIANCES = _SLOPES[:, None] ** -2
_DENSITY_SHARES = _SHARES / math.sqrt(2 * math.pi)
_TILE = 2**15  # numbers that are worked on at once, so that they stay in cache


def expected_softplus(mean: Floats, variance: Floats | None) -> tuple[Floats, Floats, Floats]:
    """E log(1 + e^η) for η ~ N(mean, variance), and its first two derivatives in the mean."""
    if variance is None:
        chance = expit(mean)
        return np.maximum(mean, 0) + np.log1p(np.exp(-np.abs(mean))), chance, chance * (1 - chance)
    sd = np.sqrt(variance + _VARIANCES)
    z = mean / sd
    chance, bell = _SHARES @ ndtr(z), np.exp(-0.5 * z * z)
    return mean * chance + _DENSITY_SHARES @ (bell * sd), chance, _DENSITY_SHARES @ (bell / sd)


@dataclass
class Likelihood:
    matrix: Floats  # a row for each variable
    successes: Floats
    trials: Floats

    @cached_property
    def constant(self) -> float:
        y, n = self.successes[self.trials > 1], self.trials[self.trials > 1]
        return float(np.sum(gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)))

    @cached_property
    def _linear_part(self) -> Floats:
        """As log(1 + e^η) = η/2 + |η|/2 + log(1 + e^-|η|), all else depends on |η| alone."""
        return self.matrix @ (self.successes - 0.5 * self.trials)

    def expected(self, mean: Floats, root: Floats | None) -> tuple[float, Floats, Floats]:
        """The value, gradient and curvature, averaged over N(mean, root rootᵀ) or at `mean`."""

        def of_rows(rows: slice) -> tuple[Any, ...]:
            x, y, n = self.matrix[:, rows], self.successes[rows], self.trials[rows]
            eta, spread = mean @ x, None if root is None else root.T @ x
            variance = None if spread is None else np.einsum("ij,ij->j", spread, spread)
            softplus, chance, slope = expected_softplus(eta, variance)
            weighted = x * np.sqrt(n * slope)
            return y @ eta - n @ softplus, x @ (y - n * chance), weighted @ weighted.T

        value, gradient, curvature = self._summed(of_rows, 2048, len(mean) ** 2 / 10 + 200)
        return value + self.constant, gradient, curvature

    def at(self, thetas: Floats, *, gradient: bool = False) -> tuple[Floats, Floats | None]:
        """The value at each row of `thetas`, and if asked for, the gradient."""
        count, d = thetas.shape
        width = max(128, min(d, 512))

        def of_rows(rows: slice) -> tuple[Any, ...]:
            x, n = np.ascontiguousarray(self.matrix[:, rows]), self.trials[rows]
            values, slopes = np.empty(count), np.zeros((count, d * gradient))
            height = max(_TILE // len(n), min(d, 512))
            for start in range(0, count, height):
                tile = slice(start, start + height)
                eta = thetas[tile] @ x
                if gradient:
                    slopes[tile] = (np.tanh(0.5 * eta) * (-0.5 * n)) @ x.T
                size = np.abs(eta, out=eta)
                values[tile] = -0.5 * (size @ n)
                np.exp(np.negative(size, out=size), out=size)
                size += 1.0
                values[tile] -= np.log(size, out=size) @ n
            return values, slopes

        values, slopes = self._summed(of_rows, 2 * width, count * (d / 20 + 5))
        values += thetas @ self._linear_part + self.constant
        return values, slopes + self._linear_part if gradient else None

    def _summed(self, of_rows: Callable[[slice], Any], block: int, row_cost: float) -> list[Any]:
        """Sums over blocks of rows, in an order that does not depend on the number of cores."""
        n = len(self.trials)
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
        with ThreadPoolExecutor(cores()) as pool:
            shares = pool.map(of_share, np.array_split(starts, min(len(starts), 16)))
            return [sum(parts) for parts in zip(*shares)]
