"""The models to choose among. A model has a bit for each predictor that is not always in."""

import math

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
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
        counts = design.response.counts
        self.weights = counts if (counts != 1).any() else np.zeros(0)  # as a `RowGram` takes them
        self.prior = model_prior(prior, self.names, counts.sum())
        self.blank_snapshot = np.zeros(-(-self.n_predictors // 64) * 8, np.uint8)

    def columns_in(self, x: Array) -> Ints:
        chosen = np.flatnonzero(x)
        spans = (range(f, f + w) for f, w in zip(self.firsts[chosen], self.widths[chosen]))
        return np.array([*self.always_columns, *(column for span in spans for column in span)], int)

    def by_column(self, values: Floats, if_always: float) -> Floats:
        """From a value for each predictor."""
        by_term = np.full(len(self.design.always), if_always)
        by_term[~self.design.always] = values
        return np.repeat(by_term, self.design.encoder.widths)

    def bits(self, snapshots: Array) -> Array:
        """A snapshot begins with its model's bits, packed."""
        packed = snapshots[:, : len(self.blank_snapshot)]
        return np.unpackbits(packed, axis=1, count=self.n_predictors).view(np.int8)

    def packed(self, models: Array) -> Array:
        snapshots = np.zeros((len(models), len(self.blank_snapshot)), np.uint8)
        snapshots[:, : -(-self.n_predictors // 8)] = np.packbits(models, axis=1)
        return snapshots

    def columns_of(self, models: Array) -> Array:
        """For each row of bits, whether each column is in."""
        is_in = np.ones((len(models), len(self.design.always)), bool)
        is_in[:, ~self.design.always] = models
        return np.repeat(is_in, self.design.encoder.widths, axis=1)

    def models(self) -> Array:
        """A row for each that the prior allows."""
        models = np.zeros((1, self.n_predictors), np.int8)
        for predictor in range(self.n_predictors):
            larger = models[self.prior.by_size[models.sum(axis=1) + 1] > -math.inf]
            larger[:, predictor] = 1
            models = np.concatenate([models, larger])
        return models
