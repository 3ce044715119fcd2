"""What variational inference asks of a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.limits import require_memory

REACH = 7.0


class Expectation(NamedTuple):
    """Of the log joint, of its gradient, and of its negative Hessian."""

    value: float
    gradient: Floats
    curvature: Floats


class Hyperparameter(NamedTuple):
    """A positive unknown with a log-normal prior, which is cut off at `REACH` sds."""

    name: str
    median: float
    log_sd: float

    def log_density(self, log: float) -> float:
        """Of its log."""
        z = (log - math.log(self.median)) / self.log_sd
        return -0.5 * (z * z + math.log(2 * math.pi)) - math.log(self.log_sd)

    def allows(self, log: float) -> bool:
        return abs(log - math.log(self.median)) < REACH * self.log_sd

    @property
    def in_words(self) -> str:
        return f"log-normal, with median {self.median:g} and an sd of {self.log_sd:g} in its log"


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
    # With any of these, only the posteriors that `given` makes are ever evaluated.
    hyperparameters: Sequence[Hyperparameter] = ()

    @abstractmethod
    def log_joint(self, thetas: Floats) -> Floats:
        """At each row."""

    def with_gradient(self, thetas: Floats) -> tuple[Floats, Floats]:
        raise NotImplementedError

    def expected(self, mean: Floats, root: Floats | None) -> Expectation:
        """Under N(mean, root rootᵀ), or at `mean` itself."""
        raise NotImplementedError

    def given(self, logs: Sequence[float]) -> Posterior:
        """The logs of the hyperparameters."""
        return self

    def read(self, sample: Any) -> Any:
        """A sample in the terms that are reported, where it was drawn in others."""
        return sample

    def in_data_units(self, thetas: Floats) -> Floats:
        """A linear map of the last axis."""
        return thetas

    def tables(self) -> dict[str, Any]:
        return {}

    @staticmethod
    def require_room(d: int) -> None:
        remedy = "Use fewer predictors, or select among them with `dmcmc sample`"
        require_memory(8.0 * 40 * d * d, f"A Gaussian in {d:,} dimensions", remedy)
