"""Marginal likelihoods of a model, as functions of its least-squares `Fit`."""

import math
from typing import Any

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import Record, Struct, inline, outline
from dmcmc_cli.compiled.vector import clip, exp, log
from dmcmc_cli.inference.state import Continuous
from dmcmc_cli.models.regression.g_prior import ROUNDING
from dmcmc_cli.models.regression.selection.factor import Fit

_NODES, _REACH, _WIDTH = 64, 4.0, 1.5  # of the quadrature: in sinh's argument, and in sds
_MOST_LOG_G = 200.0


@inline
def left_by(r2: float) -> float:
    return max(1.0 - r2, 0.0) + ROUNDING


class Marginal(Struct):
    def log_marginal(self, fit: Fit) -> float:
        """Given any hyperparameter."""
        raise NotImplementedError

    def change(self, gain: float, log_det: float, columns: float) -> float:
        """In `log_marginal`, if `columns` more explain `gain` more and add `log_det`."""
        raise NotImplementedError

    def follow(self, fit: Fit, continuous: Any) -> None:
        """Prepare `change` for the present model."""

    def log_evidence(self, fit: Fit) -> float:
        """With any hyperparameter integrated out."""
        return self.log_marginal(fit)


class NormalMarginal(Marginal):
    """A Gaussian likelihood of known variance, with normal priors whose precisions are in G."""

    def log_marginal(self, fit: Fit) -> float:
        return 0.5 * (fit.explained - fit.log_det)

    def change(self, gain: float, log_det: float, columns: float) -> float:
        return 0.5 * (gain - log_det)


class G(Continuous):
    g: Floats  # one number


class Shrinkage(Record):
    factor: float = 0.0  # g / (1 + g)
    penalty: float = 0.0  # log(1 + g) / 2
    g: float = 0.0
    leverage: float = 0.0  # factor / (1 - factor · R²)


class GPrior(Marginal):
    """Zellner's g-prior, for a response whose sum of squares is 1, so that `explained` is R².

    The Bayes factor against the empty model is (1 + g)^(-k/2) · (1 - R² g / (1 + g))^(-dof/2).
    """

    dof: float
    shrinkage: Shrinkage

    def follow(self, fit: Fit, continuous: Any) -> None:
        s, g = self.shrinkage, continuous.g[0]
        if g != s.g:
            self.set_g(g)
        s.leverage = s.factor / self.unexplained(fit.explained, g)

    def set_g(self, g: float) -> None:
        s = self.shrinkage
        s.g, s.factor, s.penalty = g, g / (1.0 + g), 0.5 * math.log1p(g)

    def unexplained(self, r2: float, g: float) -> float:
        return (1.0 + g * left_by(r2)) / (1.0 + g)

    def log_bayes_factor(self, r2: float, k: int, g: float) -> float:
        return 0.5 * ((self.dof - k) * log(1.0 + g) - self.dof * log(1.0 + g * left_by(r2)))

    def log_marginal(self, fit: Fit) -> float:
        return self.log_bayes_factor(fit.explained, fit.count, self.shrinkage.g)

    def change(self, gain: float, log_det: float, columns: float) -> float:
        s = self.shrinkage
        return -columns * s.penalty - 0.5 * self.dof * log(max(1.0 - s.leverage * gain, 1e-300))

    def integrate(self, r2: float, k: int) -> tuple[float, float, float]:
        """The log Bayes factor, and the posterior means of g / (1 + g) and of its square."""
        s = self.shrinkage
        return self.log_bayes_factor(r2, k, s.g), s.factor, s.factor * s.factor


class MixedG(GPrior):
    """With a prior on g, as `Mixing` gives it. A chain samples g, and reports the integral."""

    constant: float
    rise: float
    fall: float
    wall: float

    def log_prior(self, log_g: float, g: float) -> float:
        """A density in log g."""
        return self.constant + self.rise * log_g - self.fall * log(1.0 + g) - self.wall / g

    def log_evidence(self, fit: Fit) -> float:
        return self.integrate(fit.explained, fit.count)[0]

    def integrate(self, r2: float, k: int) -> tuple[float, float, float]:
        return _integral_over_g(self, r2, k) if k else (0.0, 1.0, 1.0)

    def mode(self, r2: float, k: int) -> tuple[float, float]:
        """Of the posterior of log g, by Newton's method; and the curvature there."""
        left, growth = left_by(r2), 0.5 * (self.dof - k) - self.fall
        log_g = log((2.0 + 2.0 * self.wall + (self.dof - k) * r2 / left) / (k + 1.0))
        curvature = 1.0
        for _ in range(5):
            g = exp(log_g)
            a, b, pull = g / (1.0 + g), g * left / (1.0 + g * left), self.wall / g
            slope = self.rise + pull + growth * a - 0.5 * self.dof * b
            curvature = pull - growth * a * (1.0 - a) + 0.5 * self.dof * b * (1.0 - b)
            log_g += clip(slope / max(curvature, 0.3), 1.5)
        return log_g, curvature


@outline
def _integral_over_g(prior: MixedG, r2: float, k: int) -> tuple[float, float, float]:
    """By the trapezoid rule, whose error falls exponentially for so smooth a bump. Its nodes in
    log g spread out as sinh does, to reach the ends of tails that are only exponential."""
    mode, curvature = prior.mode(r2, k)
    width, step = _WIDTH / math.sqrt(max(curvature, 1.0)), 2.0 * _REACH / _NODES
    peak = prior.log_bayes_factor(r2, k, exp(mode)) + prior.log_prior(mode, exp(mode))
    mass = first = second = 0.0
    for node in range(_NODES):
        up = exp(step * node - _REACH)
        log_g = clip(mode + 0.5 * width * (up - 1.0 / up), _MOST_LOG_G)
        g = exp(log_g)
        density = prior.log_bayes_factor(r2, k, g) + prior.log_prior(log_g, g) - peak
        weight, factor = exp(max(density, -700.0)) * (up + 1.0 / up), g / (1.0 + g)
        mass, first, second = mass + weight, first + weight * factor, second + weight * factor**2
    return peak + log(0.5 * width * step * mass), first / mass, second / mass
