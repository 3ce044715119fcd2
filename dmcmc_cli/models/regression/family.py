"""How a response depends on its linear predictor η. All that differs between regressions is here.

Nothing in a family may import numba, for `vi` and `predict` do not wait for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import LEVELS, Array, Floats, Ints
from dmcmc_cli.files.table import Column, Table
from dmcmc_cli.inference.variational.posterior import Hyperparameter
from dmcmc_cli.models import COUNTS, KINDS, load

_FEWEST_NODES, _NODES_AN_SD, _MOST_NODES = 4, 12, 48  # of Gauss–Hermite quadrature


@dataclass
class Response:
    columns: list[str]  # the response's, then that of the sizes if there is one
    values: Floats
    sizes: Floats  # of each row: its trials, or its exposure
    event: str | None = None  # the label that is coded 1
    are_trials: bool = False  # whether a row is as many observations as its size
    weights: Any = None  # the rows that each stands for. By default, one.

    def __post_init__(self) -> None:
        self.weights = np.ones(len(self.values)) if self.weights is None else self.weights

    @property
    def counts(self) -> Floats:
        """The observations that each row stands for."""
        return self.weights * (self.sizes if self.are_trials else self.sizes != 0)

    def of_rows(self, kept: Array) -> Response:
        rows = {name: getattr(self, name)[kept] for name in ("values", "sizes", "weights")}
        return replace(self, **rows)

    @property
    def description(self) -> str:
        if self.event is None:
            return (" of " if self.are_trials else " per ").join(self.columns)
        return f"{self.columns[0]} = {self.event}, in {self.values @ self.weights:,.0f} rows"


class LinearPredictor(NamedTuple):
    """Draws of η for some rows. Centred and scaled, they lose nothing to single precision."""

    middle: Floats  # a column
    offsets: Floats  # a row for each row, and a column for each draw
    unit: float

    def interval(self, errors: Floats | None = None) -> Floats:
        values = self.offsets if errors is None else self.offsets + errors
        return self.middle.T + self.unit * interval_of(values).astype(float)


def interval_ranks(count: int) -> Ints:
    return (LEVELS * count).astype(int)


def interval_of(draws: Floats) -> Floats:
    """Of each row. Sorting is vectorised, and so faster than the selection of np.quantile."""
    return np.sort(draws, axis=1)[:, interval_ranks(draws.shape[1])].T


class Rows(NamedTuple):
    """The rows' log likelihood is Σ (y η - sizes · b(η + offsets)) + constant."""

    sizes: Floats
    offsets: Floats | None
    constant: float


class Family(ABC):
    ratio_columns: tuple[str, ...] = ()  # of exp(coefficient) and of its interval
    in_words = ""  # after the name of the response
    noise_column: str | None = None  # among the draws, that of any parameter for the spread
    size_key: str | None = None  # any key that names a column which new rows must have too

    @abstractmethod
    def read_response(self, table: Table, settings: Any) -> Response: ...

    def read_sizes(self, column: Column) -> Floats:
        raise NotImplementedError

    def unit(self, noise: Floats | None) -> float:
        """The scale of η."""
        return 1.0

    @abstractmethod
    def predict(
        self, eta: LinearPredictor, sizes: Floats, noise: Floats | None
    ) -> dict[str, Floats]:
        """Columns of a prediction."""

    @abstractmethod
    def log_densities(self, eta: Floats, y: Floats, sizes: Floats, noise: Floats | None) -> Floats:
        """For a column of responses, under each draw of η and of any noise."""


class ExponentialFamily(Family):
    """A row of size n has log likelihood y η - n b(η) + c(y, n), where b is the cumulant function.

    So its slope in η is y - n b′(η), and its curvature is n b″(η).
    """

    ratio_columns = ("rate_ratio", "rr_low", "rr_high")
    usual_sd = 2.5  # of the default prior, for a change of one sd
    dispersion: Hyperparameter | None = None
    # Notes on a fit, from the response and the mean and variance of each η.
    check_fit: Any = None

    @staticmethod
    @abstractmethod
    def cumulant(xp: Any, eta: Any) -> Any:
        """b(η), by arithmetic and `xp`'s exp, log, abs, minimum and maximum. It is compiled too."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """b′(η)."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """b″(η), from b′(η)."""

    def log_base(self, values: Floats, sizes: Floats) -> Floats:
        """c(y, n). A family with a dispersion has its own `rows` and `log_densities` instead."""
        raise NotImplementedError

    def rows(self, response: Response) -> Callable[[float], Rows]:
        """Given the log of any dispersion. A row that stands for several has their sum of sizes."""
        constant = float(response.weights @ self.log_base(response.values, response.sizes))
        return lambda _: Rows(response.weights * response.sizes, None, constant)

    def at(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """b and its two derivatives."""
        mean = self.mean(eta)
        return self.cumulant(np, eta), mean, self.variance(mean)

    def expected(self, mean: Floats, variance: Floats) -> tuple[Floats, ...]:
        """The same, averaged over a normal η. By Gauss–Hermite, for want of a closed form."""
        sd = np.sqrt(variance)
        nodes, weights = _hermite(int(min(_MOST_NODES, _FEWEST_NODES + _NODES_AN_SD * sd.max())))
        return tuple(weights @ part for part in self.at(mean + np.outer(nodes, sd)))

    def log_densities(self, eta: Floats, y: Floats, sizes: Floats, noise: Floats | None) -> Floats:
        base = self.log_base(y[:, 0], sizes[:, 0])[:, None]
        return y * eta - sizes * self.cumulant(np, eta) + base

    def predict(
        self, eta: LinearPredictor, sizes: Floats, noise: Floats | None
    ) -> dict[str, Floats]:
        """For a row of size 1."""
        low, high = self.mean(eta.interval())
        mean = self.mean(eta.middle.astype(np.float32) + eta.offsets).mean(axis=1)
        return {"mean": mean.astype(float), "low": low, "high": high}


@cache
def _hermite(count: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def family_of(kind: str, distribution: str | None) -> Any:
    path = f"regression.families.{COUNTS[distribution]}" if distribution else KINDS[kind].family
    return load(path or "")()


def read_counts(column: Column, what: str = "a count") -> Floats:
    counts = column.numbers()
    is_odd = np.isinf(counts) | (counts < 0) | (counts > np.floor(counts))
    refuse_rows(column, is_odd, f"{what} must be a whole number, from 0 up")
    return counts


def refuse_rows(column: Column, wrong: Array, message: str) -> None:
    if wrong.any():
        raise column.error(wrong.argmax(), f"{message}. Correct it.")
