"""Counts with mean μ and variance μ + α μ², where α is the dispersion.

Given α, with r = 1 / α, a count y is like y successes in y + r trials whose log odds are log(α μ).
So it takes the cumulant function of logistic regression, with those sizes and an offset.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betaln

from dmcmc_cli.arrays import Floats
from dmcmc_cli.inference.variational.posterior import Hyperparameter
from dmcmc_cli.models.regression.families.binomial import Logit
from dmcmc_cli.models.regression.families.counts import Counts
from dmcmc_cli.models.regression.family import Response, Rows


class NegativeBinomial(Logit, Counts):
    in_words = ", as negative binomial; the table `hyperparameters` has its dispersion"
    dispersion = Hyperparameter("dispersion", median=0.3, log_sd=3.0)
    noise_column = dispersion.name

    def rows(self, response: Response) -> Callable[[float], Rows]:
        y, weights, log_exposures = response.values, response.weights, np.log(response.sizes)
        distinct, codes = np.unique(y, return_inverse=True)
        repeats, totals = np.bincount(codes, weights), weights * y

        def given(log_dispersion: float) -> Rows:
            r, offsets = np.exp(-log_dispersion), log_exposures + log_dispersion
            constant = repeats @ _log_choices(distinct, r) + totals @ offsets
            return Rows(totals + r * weights, offsets, float(constant))

        return given

    def log_densities(self, eta: Floats, y: Floats, sizes: Floats, noise: Any) -> Floats:
        log_odds, r = eta + np.log(sizes * noise), 1 / noise
        distinct, codes = np.unique(y[:, 0], return_inverse=True)
        choices = _log_choices(distinct[:, None], r)[codes]
        return choices + y * log_odds - (y + r) * self.cumulant(np, log_odds)

    def frailties(self, noise: Any, rng: np.random.Generator) -> Floats:
        return rng.gamma(1 / noise, noise)


def _log_choices(y: Floats, r: Any) -> Floats:
    """log Γ(y + r) - log Γ(r) - log y!, in a form that keeps its digits when r is huge."""
    return -betaln(r, y + 1) - np.log(y + r)
