"""The posterior of logistic coefficients under independent normal priors."""

import math
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError, suggestion
from dmcmc_cli.files.table import folded
from dmcmc_cli.targets.regression.design import Design, read_design
from dmcmc_cli.targets.regression.likelihood import Likelihood
from dmcmc_cli.targets.regression.settings import LogisticPrior, LogisticSettings
from dmcmc_cli.variational.gaussian import Gaussian
from dmcmc_cli.variational.posterior import Expectation, Posterior


class LogisticPosterior(Posterior):
    has_gradients = True

    def __init__(self, likelihood: Likelihood, prior_mean: Floats, prior_sd: Floats) -> None:
        self.likelihood, self.prior_mean, self.prior_sd = likelihood, prior_mean, prior_sd
        self.start = Gaussian(prior_mean, np.diag(prior_sd))
        self._precision = prior_sd**-2.0
        self._prior_curvature = np.diag(self._precision)
        self._log_constant = -np.log(prior_sd).sum() - 0.5 * len(prior_sd) * math.log(2 * math.pi)
        d, n = likelihood.matrix.shape
        self.cost = n * (3 + d / 30) + d * d / 10 + 100

    def log_joint(self, thetas: Floats) -> Floats:
        return self.likelihood.at(thetas)[0] + self._log_prior(thetas)

    def with_gradient(self, thetas: Floats) -> tuple[Floats, Floats]:
        values, slopes = self.likelihood.at(thetas, gradient=True)
        pull = (thetas - self.prior_mean) * self._precision
        return values + self._log_prior(thetas), slopes - pull

    def _log_prior(self, thetas: Floats) -> Floats:
        return self._log_constant - 0.5 * (thetas - self.prior_mean) ** 2 @ self._precision

    def expected(self, mean: Floats, root: Floats | None) -> Expectation:
        value, gradient, curvature = self.likelihood.expected(mean, root)
        value += float(self._log_prior(mean))
        if root is not None:
            value -= 0.5 * (self._precision @ (root * root)).sum()
        gradient -= (mean - self.prior_mean) * self._precision
        return Expectation(value, gradient, curvature + self._prior_curvature)


class LogisticFit(LogisticPosterior):
    """The same, with the names and the units of a design."""

    log_odds = True

    def __init__(self, design: Design, prior: LogisticPrior) -> None:
        response = design.response
        likelihood = Likelihood(design.matrix, response.values, response.trials)
        super().__init__(likelihood, *coefficient_priors(design, prior))
        self.design, self.names, self.notes = design, design.variables, design.notes
        self.rows, self.outcomes = design.rows, np.stack([response.values, response.trials])

    def in_data_units(self, thetas: Floats) -> Floats:
        return in_data_units(self.design, thetas)

    def describe(self) -> list[str]:
        return self.design.describe()

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"terms": self.design.terms_table()}


def logistic_posterior(settings: LogisticSettings, rows: Any) -> LogisticFit:
    design = read_design(settings, selecting=False, rows=rows)
    Posterior.require_room(len(design.matrix))
    return LogisticFit(design, settings.prior)


def in_data_units(design: Design, thetas: Floats) -> Floats:
    """A linear map of the last axis."""
    thetas = thetas / design.scale
    if design.has_intercept_term:
        thetas[..., 0] -= thetas @ design.centre
    return thetas


def coefficient_priors(design: Design, prior: LogisticPrior) -> tuple[Floats, Floats]:
    """Means and sds, on the scale of the design matrix."""
    mean, sd = np.full(len(design.scale), prior.mean), np.full(len(design.scale), prior.sd)
    if design.has_intercept_term:
        mean[0], sd[0] = 0.0, prior.intercept_sd
    places: dict[str, Any] = {folded(name): i for i, name in enumerate(design.variables)}
    places |= {name: i for i, name in enumerate(design.variables)}
    for name, own in prior.coefficients.items():
        i = places.get(name, places.get(folded(name)))
        if i is None:
            raise InputError(
                f"target.prior.coefficients: there is no coefficient {name!r}. "
                f"{suggestion(name, design.variables)}"
            )
        mean[i], sd[i] = own.mean * design.scale[i], own.sd * design.scale[i]
    return mean, sd
