"""The models to choose among. A model has a bit for each predictor that is not always in."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from dmcmc_cli.arrays import Array, Ints
from dmcmc_cli.errors import WrongCommand
from dmcmc_cli.models.regression.design import Design
from dmcmc_cli.models.regression.selection.prior import model_prior
from dmcmc_cli.models.regression.settings import ModelPriorSettings


class Space:
    def __init__(self, design: Design, prior: ModelPriorSettings, *, trades: bool) -> None:
        free, widths = ~design.always, design.encoder.widths
        if not free.any():
            raise WrongCommand(
                "target.always: every predictor is in it, so there is none to select."
            )
        self.design, self.trades = design, trades  # whether moves may trade one for another
        self.names = [term.name for term, is_free in zip(design.encoder.terms, free) if is_free]
        # Each predictor's columns of the design:
        self.widths = widths[free]
        self.firsts = np.cumsum(widths)[free] - self.widths
        self.always_columns = np.flatnonzero(np.repeat(design.always, widths))
        self.n_predictors, (self.n_columns, self.n_rows) = len(self.widths), design.matrix.shape
        self.prior = model_prior(prior, self.names, self.n_rows)
        self.blank_snapshot = np.zeros(-(-self.n_predictors // 64) * 8, np.uint8)

    def columns_in(self, x: Array) -> Ints:
        chosen = np.flatnonzero(x)
        spans = (range(f, f + w) for f, w in zip(self.firsts[chosen], self.widths[chosen]))
        return np.array([*self.always_columns, *(column for span in spans for column in span)], int)

    def bits(self, snapshots: Array) -> Array:
        """A snapshot begins with its model's bits, packed."""
        packed = snapshots[:, : len(self.blank_snapshot)]
        return np.unpackbits(packed, axis=1, count=self.n_predictors).view(np.int8)

    def models(self) -> Iterator[Array]:
        for size in np.flatnonzero(self.prior.by_size > -math.inf).tolist():
            for chosen in combinations(range(self.n_predictors), size):
                yield np.isin(np.arange(self.n_predictors), chosen).astype(np.int8)[None]
