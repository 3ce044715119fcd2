"""The posterior of a family's coefficients under independent normal priors."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.errors import InputError, listing, suggestion
from dmcmc_cli.files.table import folded
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.posterior import Expectation, Posterior
from dmcmc_cli.models.regression.design import Design, read_design
from dmcmc_cli.models.regression.encoder import INTERCEPT
from dmcmc_cli.models.regression.likelihood import Likelihood
from dmcmc_cli.models.regression.settings import GlmSettings, NormalPriors


class RegressionPosterior(Posterior):
    has_gradients = True

    def __init__(self, likelihood: Likelihood, prior_mean: Floats, prior_sd: Floats) -> None:
        self.likelihood, self.prior_mean, self.prior_sd = likelihood, prior_mean, prior_sd
        self.precision = prior_sd**-2.0
        # Of each coefficient, without the factor 2π:
        self.log_prior_at_zero = -np.log(prior_sd) - 0.5 * (prior_mean / prior_sd) ** 2
        self._log_constant = -np.log(prior_sd).sum() - 0.5 * len(prior_sd) * math.log(2 * math.pi)
        d, n = likelihood.matrix.shape
        self.cost = n * (3 + d / 30) + d * d / 10 + 100

    @cached_property
    def start(self) -> Gaussian:  # type: ignore[override]
        return Gaussian(self.prior_mean, np.diag(self.prior_sd))

    def of_columns(self, columns: Ints) -> RegressionPosterior:
        priors = self.prior_mean[columns], self.prior_sd[columns]
        return RegressionPosterior(self.likelihood.of_columns(columns), *priors)

    def log_joint(self, thetas: Floats) -> Floats:
        return self.likelihood.at(thetas)[0] + self._log_prior(thetas)

    def with_gradient(self, thetas: Floats) -> tuple[Floats, Floats]:
        values, slopes = self.likelihood.at(thetas, gradient=True)
        pull = (thetas - self.prior_mean) * self.precision
        return values + self._log_prior(thetas), slopes - pull

    def _log_prior(self, thetas: Floats) -> Floats:
        return self._log_constant - 0.5 * (thetas - self.prior_mean) ** 2 @ self.precision

    def expected(self, mean: Floats, root: Floats | None) -> Expectation:
        value, gradient, curvature = self.likelihood.expected(mean, root)
        value += float(self._log_prior(mean))
        if root is not None:
            value -= 0.5 * (self.precision @ (root * root)).sum()
        gradient -= (mean - self.prior_mean) * self.precision
        return Expectation(value, gradient, curvature + np.diag(self.precision))


class RegressionFit(RegressionPosterior):
    """The same, for a config: with its names, and in its data's units."""

    has_ratios = True

    def __init__(self, settings: GlmSettings, rows: Any = None) -> None:
        self.design = design = read_design(settings, selecting=False, rows=rows)
        self.require_room(len(design.matrix))
        super().__init__(Likelihood.of(design), *coefficient_priors(design, settings.prior))
        self.names, self.notes, self.units = design.encoder.variables, design.notes, design.units()
        self.description = [*design.description, prior_in_words(design, settings)]
        self.ratio_columns = design.family.ratio_columns
        self.rows, self.outcomes = design.rows, design.outcomes

    def in_data_units(self, thetas: Floats) -> Floats:
        return self.units.of_rows(thetas)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"terms": self.design.terms_table(self.units)}


def prior_in_words(design: Design, settings: GlmSettings) -> str:
    prior, unit = settings.prior, "one sd" if settings.standardize else "one unit"
    parts = [f"normal with mean {prior.mean:g} and sd {prior.sd:g}, for a change of {unit}"]
    if design.has_intercept_term and INTERCEPT not in prior.coefficients:
        parts.append(f"for the intercept, mean 0 and sd {prior.intercept_sd:g}")
    if own := [f"{name} {p.mean:g} ± {p.sd:g}" for name, p in prior.coefficients.items()]:
        parts.append(f"in the data's units, {listing(own)}")
    return f"prior on coefficients: {'; '.join(parts)}"


def coefficient_priors(design: Design, prior: NormalPriors) -> tuple[Floats, Floats]:
    """Means and sds, on the scale of the design matrix."""
    encoder = design.encoder
    mean, sd = np.full(len(design.scale), prior.mean), np.full(len(design.scale), prior.sd)
    if design.has_intercept_term:
        mean[0], sd[0] = 0.0, prior.intercept_sd
    places: dict[str, Any] = {folded(name): i for i, name in enumerate(encoder.variables)}
    places |= {name: i for i, name in enumerate(encoder.variables)}
    for name, own in prior.coefficients.items():
        i = places.get(name, places.get(folded(name)))
        if i is None:
            raise InputError(
                f"target.prior.coefficients: there is no coefficient {name!r}. "
                f"{suggestion(name, encoder.variables)}"
            )
        mean[i], sd[i] = own.mean * design.scale[i], own.sd * design.scale[i]
    return mean, sd
