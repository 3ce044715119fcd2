"""The rates of the levels of agreement among links, which have a Dirichlet prior for each field.

At most half of all links may be at a field's last level, which is to be wholly unlike. Without that
bound, neighbours who share only a town and its postcode could pass for links.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.special import betainc, gammaln

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.kernels.slices import draw_from_slice

MOST_UNLIKE = 0.5  # `_log_under_half` relies on this value.


class Agreement(Struct):
    """Every field's levels, end to end. `linked` is a count for each."""

    starts: Ints  # of each field
    priors: Floats
    weights: Floats  # of each level's field

    @classmethod
    def of(cls, priors: Sequence[Floats], weights: Floats) -> Self:
        sizes = np.array(list(map(len, priors)), int)
        starts, joined = np.append(0, np.cumsum(sizes)), np.concatenate([[], *priors])
        return cls(frozen(starts, np.int64), frozen(joined), frozen(np.repeat(weights, sizes)))

    def log_means(self, linked: Floats) -> Floats:
        """The logs of the rates' posterior means, roughly."""
        counts = np.split(self.priors + self.weights * linked, self.starts[1:])[:-1]
        return np.log(np.concatenate([[], *map(bounded_rates, counts)]))

    def log_marginals(self, linked: Floats, field: int, bounds: Floats | float) -> Floats:
        """One field's part of `log_marginal`, for each row of counts and each bound."""
        own = slice(*self.starts[field : field + 2])
        counts = self.priors[own] + self.weights[own] * linked[:, own]
        unlike, rest = counts[:, -1:], counts[:, :-1].sum(axis=1, keepdims=True)
        within = np.where(
            bounds >= 1, 1, np.nan_to_num(betainc(unlike, rest, np.minimum(bounds, 1)))
        )
        with np.errstate(divide="ignore"):
            return np.log(within) + (_log_beta(counts) - _log_beta(self.priors[own]))[:, None]

    def log_within(self, linked: Ints) -> float:
        """The log of the bound's posterior probability, over its prior one."""
        total = 0.0
        for field in range(len(self.starts) - 1):
            last, before, after = self.starts[field + 1] - 1, 0.0, 0.0
            for level in range(self.starts[field], last):
                before += self.priors[level]
                after += self.count(linked, level, 1.0)
            total += _log_under_half(self.count(linked, last, 1.0), after)
            total -= _log_under_half(self.priors[last], before)
        return total

    def count(self, linked: Ints, level: int, beta: float) -> float:
        return self.priors[level] + beta * self.weights[level] * linked[level]

    def log_marginal(self, linked: Ints) -> float:
        """With the rates integrated out, as if they had no bound."""
        total = 0.0
        for field in range(len(self.starts) - 1):
            before = after = 0.0
            for level in range(self.starts[field], self.starts[field + 1]):
                prior, count = self.priors[level], self.count(linked, level, 1.0)
                total += math.lgamma(count) - math.lgamma(prior)
                before, after = before + prior, after + count
            total += math.lgamma(before) - math.lgamma(after)
        return total

    def log_likelihood(self, linked: Ints, log_rates: Floats) -> float:
        total = 0.0
        for level in range(len(linked)):
            total += self.weights[level] * linked[level] * log_rates[level]
        return total

    @outline
    def draw_log_rates(
        self, field: int, bound: float, linked: Ints, beta: float, rng: Variates, rates: Floats
    ) -> None:
        """Afresh; but if the last is then beyond its bound, that one moves by a slice instead."""
        first, last = self.starts[field], self.starts[field + 1] - 1
        count, total, rest = self.count(linked, last, beta), 0.0, 0.0
        for level in range(first, last):
            rates[level] = rng.gamma(self.count(linked, level, beta))
            total, rest = total + rates[level], rest + self.count(linked, level, beta)
        unlike = rng.gamma(count)
        unlike /= unlike + total
        if unlike > bound and last > first:
            unlike = math.exp(rates[last])
            line = count, rest, unlike
            least = self.height(line, 0.0) - rng.exponential()
            unlike += draw_from_slice(self, line, least, -unlike, bound - unlike, rng)[0]
        for level in range(first, last):
            rates[level] = math.log((1.0 - unlike) * rates[level] / total)
        rates[last] = math.log(unlike)

    def height(self, line: tuple[float, float, float], distance: float) -> float:
        """Of a beta law, at a distance from a start."""
        a, b, start = line
        return (a - 1) * math.log(start + distance) + (b - 1) * math.log(1 - start - distance)


def bounded_rates(counts: Floats) -> Floats:
    unlike = min(counts[-1] / counts.sum(), 0.999 * MOST_UNLIKE)
    return np.append((1 - unlike) * counts[:-1] / counts[:-1].sum(), unlike)


@outline
def _log_under_half(a: float, b: float) -> float:
    """log P(X < ½) for X ~ Beta(a, b), by the series of whichever tail is the smaller."""
    larger, term, total, k = max(a, b), 1.0, 1.0, 0
    while term > 1e-15 * total:
        term *= 0.5 * (a + b + k) / (larger + 1 + k)
        total, k = total + term, k + 1
    log_tail = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) - (a + b) * math.log(2.0)
    log_tail += math.log(total / larger)
    return log_tail if a > b else math.log1p(-math.exp(log_tail))


def _log_beta(counts: Floats) -> Floats:
    return gammaln(counts).sum(axis=-1) - gammaln(counts.sum(axis=-1))
