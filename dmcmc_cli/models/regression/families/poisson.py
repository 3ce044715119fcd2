"""Counts whose variance is their mean."""

from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from dmcmc_cli.arrays import Floats
from dmcmc_cli.models.regression.families.counts import Counts
from dmcmc_cli.models.regression.family import Response

_HIGHEST = 200.0  # Past this η, which no count is near, b goes straight on so as not to overflow.
# Overdispersion is reported if it is so many standard errors, and the variance so many means.
LEAST_SCORE, LEAST_RATIO = 3.0, 1.1


class Poisson(Counts):
    in_words = ", as Poisson"

    @staticmethod
    def cumulant(xp: Any, eta: Any) -> Any:
        return xp.exp(xp.minimum(eta, _HIGHEST)) * xp.maximum(eta + (1.0 - _HIGHEST), 1.0)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, _HIGHEST))

    def variance(self, mean: Floats) -> Floats:
        return mean

    def log_base(self, values: Floats, sizes: Floats) -> Floats:
        return xlogy(values, sizes) - gammaln(values + 1)

    def expected(self, mean: Floats, variance: Floats) -> tuple[Floats, ...]:
        return self.at(mean + variance / 2)

    def check_fit(self, response: Response, eta: Floats, variances: Floats) -> list[str]:
        """By the score test of Dean (1992), which allows for each row's leverage."""
        y, weights, means = response.values, response.weights, response.sizes * self.mean(eta)
        squares, leverages = (y - means) ** 2, means * variances
        score = weights @ (squares - y + leverages * means) / np.sqrt(2 * weights @ means**2)
        ratio = weights @ squares / (weights @ (means * (1 - leverages)))
        if not (score > LEAST_SCORE and ratio > LEAST_RATIO):
            return []
        return [
            f"The counts are overdispersed: their variance is {ratio:.3g} times what a Poisson "
            "model allows. Its intervals are too narrow, and it will select noise. Use "
            "`distribution: negative_binomial`."
        ]
