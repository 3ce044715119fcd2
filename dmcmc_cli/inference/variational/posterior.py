"""What variational inference asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.limits import require_memory


class Expectation(NamedTuple):
    """Of the log joint, of its gradient, and of its negative Hessian."""

    value: float
    gradient: Floats
    curvature: Floats


class Described:
    names: Sequence[str]
    description: Sequence[str]  # how the input was understood
    notes: Sequence[str] = ()
    # Evidence compares only on the same rows of the data and their outcomes; and, where some prior
    # is flat, against the same model.
    rows: Array | None = None
    outcomes: Array | None = None
    baseline: str | None = None


class ClosedForm(Described, ABC):
    """A posterior that needs no fitting."""

    log_evidence: float

    @abstractmethod
    def tables(self, rng: np.random.Generator) -> dict[str, Any]: ...


class Posterior(Described, ABC):
    start: Gaussian  # the prior, or the user's guess
    cost: float  # rough nanoseconds for one value of `log_joint`

    # Whether `with_gradient` and `expected` exist. Without them, only `score` can fit it.
    has_gradients = False
    # Whether exp(coefficient) means anything, and what it is called.
    has_ratios = False
    ratio_columns = ("odds_ratio", "or_low", "or_high")

    @abstractmethod
    def log_joint(self, thetas: Floats) -> Floats:
        """At each row."""

    def with_gradient(self, thetas: Floats) -> tuple[Floats, Floats]:
        raise NotImplementedError

    def expected(self, mean: Floats, root: Floats | None) -> Expectation:
        """Under N(mean, root rootᵀ), or at `mean` itself."""
        raise NotImplementedError

    def in_data_units(self, thetas: Floats) -> Floats:
        """A linear map of the last axis."""
        return thetas

    def tables(self) -> dict[str, Any]:
        return {}

    @staticmethod
    def require_room(d: int) -> None:
        remedy = "Use fewer predictors, or select among them with `dmcmc sample`"
        require_memory(8.0 * 40 * d * d, f"A Gaussian in {d:,} dimensions", remedy)
