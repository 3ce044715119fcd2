"""What selection asks about the coefficients, which are either integrated out or sampled."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.models.regression.design import Design
from dmcmc_cli.models.regression.selection.gram import GramSource
from dmcmc_cli.models.regression.selection.search.pruning import LeastSquares
from dmcmc_cli.models.regression.selection.weighed import Weighed
from dmcmc_cli.models.regression.units import Units


class Coefficients(ABC):
    description: str  # of their prior
    gram: GramSource  # of the columns as they are, for their correlations
    features: Literal["values", "conditional means"]
    hyperparameters: tuple[str, ...] = ()  # that are read, after the size
    has_moments = True  # whether those of each coefficient are among the features
    most_enumerable: int
    cost_of_a_model: float  # to `solve`

    @abstractmethod
    def log_evidence(self, x: Array) -> float:
        """Of one model, by the slow and obvious way."""

    def is_possible(self, x: Array) -> bool:
        return True

    @abstractmethod
    def first_tuning(self) -> tuple[Floats, Tuning]:
        """How promising each column looks, and any tuning of its own."""

    @abstractmethod
    def least_squares(self) -> LeastSquares:
        """The problem on which to search for good models."""

    def least_log_evidence(self, x: Array) -> float:
        """A close lower bound, where that is quicker to find."""
        return self.log_evidence(x)

    def tuning_at(self, x: Array) -> Tuning:
        """Any changes that suit its kernels to the best model known."""
        return {}

    @abstractmethod
    def moves(self, tuning: Tuning) -> Moves: ...

    @abstractmethod
    def observer(self, state: Any) -> Observer: ...

    @abstractmethod
    def solve(self, rng: np.random.Generator) -> Weighed: ...


class RegressionCoefficients(Coefficients):
    """Those of a table's own columns, which are reported and predicted from."""

    design: Design
    units: Units

    def notes_on(self, x: Array) -> list[str]:
        """What the user should know, if this model is typical."""
        return []

    @abstractmethod
    def draws(self, snapshots: Array, rng: np.random.Generator) -> pd.DataFrame:
        """In long form, and in the data's units."""
