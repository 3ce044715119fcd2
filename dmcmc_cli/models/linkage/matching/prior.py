"""The priors on matchings. Given its hyperparameters, each is a product over the links.

`comparison` (Sadinle 2017): with m links between files of n₁ ≥ n₂ records, a matching has prior
(n₁ - m)! B(1 + m, 1 + n₂ - m). Drawing p ~ Beta(1 + m, 1 + n₂ - m) and λ ~ Gamma(1 + n₁ - m) gives
each link the odds p / ((1 - p) λ).

`hit_miss` (Zanella 2020): entities are Poisson(λ), and each is in both files with probability p.
A link has the odds 4p / (λ (1 - p)²).
"""

import math

import numpy as np
from scipy.special import betaln, gammainc, gammaln

from dmcmc_cli.arrays import Floats, frozen
from dmcmc_cli.compiled import Struct
from dmcmc_cli.compiled.random import Variates

COMPARISON, HIT_MISS = range(2)


class MatchingPrior(Struct):
    model: int
    larger: int
    smaller: int
    by_count: Floats  # the log prior of a matching of m links, with p and λ integrated out

    @classmethod
    def of(cls, model: int, n_left: int, n_right: int) -> MatchingPrior:
        larger, smaller, n = max(n_left, n_right), min(n_left, n_right), n_left + n_right
        m = np.arange(smaller + 1.0)
        if model == COMPARISON:
            logs = gammaln(larger - m + 1) + betaln(1 + m, 1 + smaller - m)
        else:
            within = gammainc(1 + n - m, n) - gammainc(1 + n - m, larger)
            over_p = m * np.log(4) + betaln(1 + m, 1 + n - 2 * m)
            logs = over_p + gammaln(1 + n - m) + np.log(within)
        return cls(model, larger, smaller, frozen(logs - logs[0]))

    def typical_log_odds(self, m: float) -> float:
        """Of any one link, when there are about `m` links."""
        count = min(int(m), self.smaller - 1)
        return self.by_count[count + 1] - self.by_count[count]

    def draw_log_odds(self, m: int, rng: Variates) -> float:
        n, linked = self.larger + self.smaller, rng.gamma(1.0 + m)
        if self.model == COMPARISON:
            single, rate = rng.gamma(1.0 + self.smaller - m), rng.gamma(1.0 + self.larger - m)
            return math.log(linked / (single * rate))
        single, entities = rng.gamma(1.0 + n - 2 * m), 0.0
        while not self.larger <= entities <= n:
            entities = rng.gamma(1.0 + n - m)
        return math.log(4.0 * linked * (linked + single) / (entities * single * single))
