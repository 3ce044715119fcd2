"""The models to choose among. A model has a bit for each predictor that is not always in."""

import math
from functools import cached_property

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import WrongCommand
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.models.regression.encoder import Encoder
from dmcmc_cli.models.regression.selection.heredity import Heredity
from dmcmc_cli.models.regression.selection.prior import log_choices, model_prior
from dmcmc_cli.models.regression.settings import ModelPriorSettings

WIDE = 8  # columns, from which a predictor is dear to add or drop
MOST_COUNTED = 2**21  # bits, in the list of the models of the predictors that heredity ties


class Space:
    def __init__(
        self,
        encoder: Encoder,
        always: Array,  # by term
        prior: ModelPriorSettings,
        n_rows: int,
        n: float,  # observations
        neighborhood: NeighborhoodSettings,
        prior_weights: Floats | None = None,
    ) -> None:
        free, widths = ~always, encoder.widths
        if not free.any():
            raise WrongCommand(
                "target: there is no predictor to select, as each is constant or in `always`."
            )
        self.encoder, self.always = encoder, always
        self.trades = neighborhood.kind == "flip_swap"  # whether moves may trade one for another
        self.names = [term.name for term, is_free in zip(encoder.terms, free) if is_free]
        # Each predictor's columns of the design:
        self.widths = widths[free]
        self.firsts = np.cumsum(widths)[free] - self.widths
        self.is_wide = self.widths >= WIDE
        self.always_columns = np.flatnonzero(np.repeat(always, widths))
        self.n_predictors, self.n_columns, self.n_rows = len(self.widths), int(widths.sum()), n_rows
        numbers = np.cumsum(free) - 1
        margins = {
            numbers[term]: [numbers[margin] for margin in own if free[margin]]
            for term, own in encoder.margins.items()
            if free[term]
        }
        self.heredity = Heredity.of(margins, self.n_predictors)
        self.is_simple = (self.widths == 1) & ~self.heredity.is_tied()
        self.prior = model_prior(prior, self.names, n, self.heredity, prior_weights)
        self.blank_snapshot = np.zeros(-(-self.n_predictors // 64) * 8, np.uint8)

    def columns_in(self, x: Array) -> Ints:
        return self.columns_for(np.flatnonzero(x))

    def columns_for(self, chosen: Ints) -> Ints:
        spans = (range(f, f + w) for f, w in zip(self.firsts[chosen], self.widths[chosen]))
        return np.array([*self.always_columns, *(column for span in spans for column in span)], int)

    def by_column(self, values: Array, if_always: float) -> Array:
        """From a value for each predictor."""
        by_term = np.full(len(self.always), if_always)
        by_term[~self.always] = values
        return np.repeat(by_term, self.encoder.widths)

    def typical(self, chances: Floats) -> Array:
        """The predictors that are more likely in than out, as far as the prior has room."""
        x, most = np.zeros(self.n_predictors, np.int8), self.prior.most
        likeliest = np.argsort(-chances, kind="stable")[:most]
        x[likeliest] = chances[likeliest] > 0.5
        return x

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
        is_in = np.ones((len(models), len(self.always)), bool)
        is_in[:, ~self.always] = models
        return np.repeat(is_in, self.encoder.widths, axis=1)

    def models(self) -> Array:
        """A row for each that the prior allows."""
        models = np.zeros((1, self.n_predictors), np.int8)
        for predictor in range(self.n_predictors):
            models = self._and_with(models, predictor)
        return models

    @cached_property
    def log_n_models(self) -> float:
        """Where heredity's models are too many to list, an upper bound."""
        tied = np.flatnonzero(self.heredity.is_tied())
        models, left = np.zeros((1, self.n_predictors), np.int8), self.n_predictors
        for predictor in tied.tolist():
            if models.size <= MOST_COUNTED:
                models, left = self._and_with(models, predictor), left - 1
        most = self.prior.most
        up_to = np.logaddexp.accumulate(log_choices(left, most))
        return float(np.logaddexp.reduce(up_to[np.minimum(most - models.sum(axis=1), left)]))

    def _and_with(self, models: Array, predictor: int) -> Array:
        has_room = self.prior.by_size[models.sum(axis=1) + 1] > -math.inf
        larger = models[has_room & models[:, self.heredity.margins_of(predictor)].all(axis=1)]
        larger[:, predictor] = 1
        return np.concatenate([models, larger])
