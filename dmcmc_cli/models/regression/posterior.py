"""The posterior of a family's coefficients under a normal prior."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.natural import laplace
from dmcmc_cli.inference.variational.posterior import Expectation, Hyperparameter, Posterior
from dmcmc_cli.models.regression.design import Design, read_design
from dmcmc_cli.models.regression.likelihood import Likelihood
from dmcmc_cli.models.regression.normal_prior import (
    LEARNT_SD,
    CoefficientPrior,
    coefficient_prior,
    prior_in_words,
)
from dmcmc_cli.models.regression.settings import GlmSettings


class RegressionPosterior(Posterior):
    """Its hyperparameters are any dispersion, and then any sd that is learnt."""

    has_gradients = True

    def __init__(
        self,
        likelihood: Likelihood,
        prior: CoefficientPrior,
        hyperparameters: Sequence[Hyperparameter] = (),
    ) -> None:
        self.likelihood, self.prior, self.hyperparameters = likelihood, prior, hyperparameters
        d, n = likelihood.matrix.shape
        self.cost = n * (3 + d / 30) + d * d / 10 + 100

    @staticmethod
    def parts_of(design: Design, settings: GlmSettings) -> tuple[Any, ...]:
        learnt = design.family.dispersion, settings.prior.sd == "auto" and LEARNT_SD
        return (
            Likelihood.of(design),
            coefficient_prior(design, settings),
            list(filter(None, learnt)),
        )

    @cached_property
    def start(self) -> Gaussian:  # type: ignore[override]
        return Gaussian(self.prior.mean, np.diag(self.prior.precision.diagonal**-0.5))

    @cached_property
    def _precision(self) -> Floats:
        return self.prior.precision.dense()

    def of_columns(self, columns: Ints) -> RegressionPosterior:
        parts = self.likelihood.of_columns(columns), self.prior.of_columns(columns)
        return RegressionPosterior(*parts, self.hyperparameters)

    def given(self, logs: Sequence[float]) -> RegressionPosterior:
        likelihood, prior = self.likelihood, self.prior
        if likelihood.family.dispersion in self.hyperparameters:
            likelihood = likelihood.given(logs[0])
        if LEARNT_SD in self.hyperparameters:
            prior = prior.with_sd(math.exp(logs[-1]))
        return RegressionPosterior(likelihood, prior)

    def log_joint(self, thetas: Floats) -> Floats:
        return self.likelihood.at(thetas)[0] + self.prior.at(thetas)[0]

    def with_gradient(self, thetas: Floats) -> tuple[Floats, Floats]:
        values, slopes = self.likelihood.at(thetas, gradient=True)
        log_prior, pull = self.prior.at(thetas)
        return values + log_prior, slopes + pull

    def expected(self, mean: Floats, root: Floats | None) -> Expectation:
        value, gradient, curvature = self.likelihood.expected(mean, root)
        log_prior, pull = self.prior.at(mean)
        if root is not None:
            log_prior -= 0.5 * np.vdot(root.T, self.prior.precision.times(root.T))
        return Expectation(value + float(log_prior), gradient + pull, curvature + self._precision)

    def doubts(self, design: Design) -> list[str]:
        """About the family, in the light of this model's fit."""
        if not (check := design.family.check_fit):
            return []
        (mean, root), x = laplace(self), self.likelihood.matrix
        return check(design.response, mean @ x, np.square(root.T @ x).sum(axis=0))


class RegressionFit(RegressionPosterior):
    """The same, for a config: with its names, and in its data's units."""

    has_ratios = True

    def __init__(self, settings: GlmSettings, rows: Any = None) -> None:
        self.design = design = read_design(settings, selecting=False, rows=rows)
        self.require_room(len(design.matrix))
        super().__init__(*self.parts_of(design, settings))
        self.names, self.units = design.encoder.variables, design.units()
        self.description = [*design.description, prior_in_words(design, settings)]
        self.notes = [*design.notes, *self.doubts(design)]
        self.ratio_columns = design.family.ratio_columns
        self.rows, self.outcomes = design.rows, design.outcomes

    def in_data_units(self, thetas: Floats) -> Floats:
        return self.units.of_rows(thetas)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"terms": self.design.terms_table(self.units)}
