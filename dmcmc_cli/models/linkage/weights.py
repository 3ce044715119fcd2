"""The two linkage models. Given its hyperparameters, each is a product of link weights.

`comparison` (Sadinle 2017): each field's level of agreement has probabilities a among links and u
among other pairs, with flat Dirichlet priors. With m links between files of n₁ ≥ n₂ records, a
matching has prior (n₁ - m)! B(1 + m, 1 + n₂ - m). Drawing p ~ Beta(1 + m, 1 + n₂ - m) and
λ ~ Gamma(1 + n₁ - m) makes that a product, with w = p / ((1 - p) λ) · Π a / u.

`hit_miss` (Zanella 2020): entities are Poisson(λ), each in both files with probability p, and a
value is redrawn from its frequencies θ with probability δ. Then
w = 4p / (λ (1 - p)²) · Π [δ (2 - δ) + (1 - δ)² [the values are equal] / θ(value)].

Under either model, agreeing on a blocked field multiplies w by 1 / θ(value).
"""

import math

import numpy as np
from scipy.special import betaln, gammainc, gammaln

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import Struct, inline, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.models.linkage.fields import Field
from dmcmc_cli.models.linkage.tiles import Scorer

GIVEN_WEIGHTS, COMPARISON, HIT_MISS = range(3)
DISTORTION = 0.001
# Before any pair is seen: the levels among links, with more disagreement than is usual.
_GUESSES = {2: (0.88, 0.12), 4: (0.75, 0.09, 0.05, 0.11), 5: (0.73, 0.09, 0.05, 0.11, 0.02)}


class MatchingPrior(Struct):
    model: int
    larger: int
    smaller: int
    by_count: Floats  # the log prior of a matching of m links, with p and λ integrated out

    @classmethod
    def of(cls, model: int, n_left: int, n_right: int) -> MatchingPrior:
        larger, smaller, n = max(n_left, n_right), min(n_left, n_right), n_left + n_right
        m = np.arange(smaller + 1.0)
        logs = 0 * m
        if model == COMPARISON:
            logs = gammaln(larger - m + 1) + betaln(1 + m, 1 + smaller - m)
        elif model == HIT_MISS:
            within = gammainc(1 + n - m, n) - gammainc(1 + n - m, larger)
            over_p = m * np.log(4) + betaln(1 + m, 1 + n - 2 * m)
            logs = over_p + gammaln(1 + n - m) + np.log(within)
        return cls(model, larger, smaller, frozen(logs - logs[0]))

    def typical_log_odds(self, m: float) -> float:
        """The factor of w that every pair shares, when there are about `m` links."""
        count = min(int(m), self.smaller - 1)
        return self.by_count[count + 1] - self.by_count[count]

    def draw_log_odds(self, m: int, rng: Variates) -> float:
        if self.model == GIVEN_WEIGHTS:
            return 0.0
        n, linked = self.larger + self.smaller, rng.gamma(1.0 + m)
        if self.model == COMPARISON:
            single, rate = rng.gamma(1.0 + self.smaller - m), rng.gamma(1.0 + self.larger - m)
            return math.log(linked / (single * rate))
        single, entities = rng.gamma(1.0 + n - 2 * m), 0.0
        while not self.larger <= entities <= n:
            entities = rng.gamma(1.0 + n - m)
        return math.log(4.0 * linked * (linked + single) / (entities * single * single))


class Agreement(Struct):
    """The levels of every field of the comparison model, end to end."""

    starts: Ints  # of each field
    totals: Floats  # of pairs at each level

    def log_means(self, linked: Floats) -> tuple[Floats, Floats]:
        """The logs of the posterior means of a and of u."""
        fields = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        a, u = (n / np.bincount(fields, n)[fields] for n in (linked + 1, self.totals - linked + 1))
        return np.log(a), np.log(u)

    def log_marginal(self, linked: Ints) -> float:
        """With a and u integrated out, and relative to no links at all."""
        total = 0.0
        for field in range(len(self.starts) - 1):
            size = self.starts[field + 1] - self.starts[field]
            links = pairs = 0.0
            for level in range(self.starts[field], self.starts[field + 1]):
                count, all_pairs = linked[level], self.totals[level]
                total += math.lgamma(1.0 + count) + _log_falling(1.0 + all_pairs, count)
                links, pairs = links + count, pairs + all_pairs
            total += _log_falling(size + links, links) - _log_falling(size + pairs, links)
        return total

    @outline
    def draw_logs(
        self, linked: Ints, of_links: bool, beta: float, rng: Variates, out: Floats
    ) -> None:
        """log a, which is that of the links, or else log u; each field's from its Dirichlet."""
        for field in range(len(self.starts) - 1):
            levels, total = range(self.starts[field], self.starts[field + 1]), 0.0
            for level in levels:
                count = linked[level] if of_links else self.totals[level] - linked[level]
                out[level] = rng.gamma(1.0 + beta * count)
                total += out[level]
            for level in levels:
                out[level] = math.log(out[level] / total)


@inline
def _log_falling(x: float, steps: float) -> float:
    return math.lgamma(x - steps) - math.lgamma(x)


def by_level(log_weights: Floats) -> Scorer:
    table = np.append(log_weights, 0.0).astype(np.float32)
    return lambda levels, codes: table[levels]


def by_frequency(field: Field, distortion: float) -> Scorer:
    """Blocked fields take a distortion of 0; pairs that disagree on them are never scored."""
    floor = distortion * (2 - distortion)
    agree = np.log(floor + (1 - distortion) ** 2 / np.maximum(field.frequencies, 1e-300))
    others = np.array([0.0, math.log(floor or 1.0), 0.0])
    return lambda levels, codes: np.where(levels == 0, agree[codes][:, None], others[levels])


def guessed(totals: Floats) -> Scorer:
    return by_level(np.log(_GUESSES[len(totals)]) - np.log((totals + 1) / (totals + 1).sum()))
