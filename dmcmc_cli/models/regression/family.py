"""How a response depends on its linear predictor η. All that differs between regressions is here.

Nothing in a family may import numba, for `vi` and `predict` do not wait for it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.files.table import Column, Table
from dmcmc_cli.models import KINDS, load

LEVELS = (0.025, 0.975)
_HERMITE_NODES = 32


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
        return self.weights * self.sizes if self.are_trials else self.weights

    def of_rows(self, kept: Array) -> Response:
        rows = {name: getattr(self, name)[kept] for name in ("values", "sizes", "weights")}
        return replace(self, **rows)

    @property
    def description(self) -> str:
        if self.event is None:
            return " of ".join(self.columns)
        return f"{self.columns[0]} = {self.event}, in {self.values @ self.weights:,.0f} rows"


class LinearPredictor(NamedTuple):
    """Draws of η for some rows. Centred and scaled, they lose nothing to single precision."""

    middle: Floats  # a column
    offsets: Floats  # a row for each row, and a column for each draw
    unit: float

    def interval(self, errors: Floats | None = None) -> Floats:
        """Sorting is vectorised, and so faster than the selection that np.quantile uses."""
        values = self.offsets if errors is None else self.offsets + errors
        places = [int(level * values.shape[1]) for level in LEVELS]
        return (self.middle + self.unit * np.sort(values, axis=1)[:, places].astype(float)).T


class Family(ABC):
    ratio_columns: tuple[str, ...] = ()  # of exp(coefficient) and of its interval

    @abstractmethod
    def read_response(self, table: Table, settings: Any) -> Response: ...

    @abstractmethod
    def predict(self, eta: LinearPredictor, errors: Floats | None) -> dict[str, Floats]:
        """Columns of a prediction. `errors` are residuals for each draw, in η's `unit`, if any."""

    @abstractmethod
    def log_densities(self, eta: Floats, y: Floats, sizes: Floats, sd: Floats | None) -> Floats:
        """For a column of responses, under each draw of η and of any residual sd."""


class ExponentialFamily(Family):
    """A row of size n has log likelihood y η - n b(η) + c(y, n), where b is the cumulant function.

    So its slope in η is y - n b′(η), and its curvature is n b″(η).
    """

    ratio_columns = ("rate_ratio", "rr_low", "rr_high")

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

    @abstractmethod
    def log_base(self, values: Floats, sizes: Floats) -> Floats:
        """c(y, n)."""

    def at(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """b and its two derivatives."""
        mean = self.mean(eta)
        return self.cumulant(np, eta), mean, self.variance(mean)

    def expected(self, mean: Floats, variance: Floats) -> tuple[Floats, ...]:
        """The same, averaged over a normal η. By Gauss–Hermite, for want of a closed form."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_NODES)
        values = self.at(mean + np.outer(nodes, np.sqrt(variance)))
        return tuple(weights @ part / weights.sum() for part in values)

    def log_densities(self, eta: Floats, y: Floats, sizes: Floats, sd: Floats | None) -> Floats:
        base = self.log_base(y[:, 0], sizes[:, 0])[:, None]
        return y * eta - sizes * self.cumulant(np, eta) + base

    def predict(self, eta: LinearPredictor, errors: Floats | None) -> dict[str, Floats]:
        """For a row of size 1."""
        low, high = self.mean(eta.interval())
        mean = self.mean(eta.middle.astype(np.float32) + eta.offsets).mean(axis=1)
        return {"mean": mean.astype(float), "low": low, "high": high}


def family_of(kind: str) -> Any:
    return load(KINDS[kind].family or "")()


def read_counts(column: Column, what: str = "a count") -> Floats:
    counts = column.numbers()
    is_odd = np.isinf(counts) | (counts < 0) | (counts > np.floor(counts))
    refuse_rows(column, is_odd, f"{what} must be a whole number, from 0 up")
    return counts


def refuse_rows(column: Column, wrong: Array, message: str) -> None:
    if wrong.any():
        raise column.error(wrong.argmax(), f"{message}. Correct it.")
