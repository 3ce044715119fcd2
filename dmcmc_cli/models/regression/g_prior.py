"""The linear model under Zellner's g-prior, or a mixture of them (Liang et al. 2008).

Given g and σ, the slopes are N(0, g σ² (XᵀX)⁻¹). The intercept and log σ are flat. A model with k
columns then has the Bayes factor (1 + g)^((dof - k) / 2) · (1 + g (1 - R²))^(-dof / 2) against the
empty one.
"""

import math
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError
from dmcmc_cli.models.regression.design import Design
from dmcmc_cli.models.regression.settings import GPriorSettings

# Every model is taken to leave this much more of the response unexplained. A Gram matrix cannot
# measure less, so without it rounding would choose among the models that fit exactly.
ROUNDING = 1e-12
SINGULAR = 1e-8  # A column with less than this share of its variance left is collinear.
HYPER_G_A = 3.0
_LOG_G_RANGE = -16.0, 50.0


class Mixing(NamedTuple):
    """The density of log g is e^constant · g^rise · (1 + g)^-fall · e^(-wall / g)."""

    constant: float
    rise: float
    fall: float
    wall: float


class GPriorLaw:
    """All that depends on the data only through a model's R²."""

    def __init__(self, g: float | str | None, n: float, p: int, dof: int) -> None:
        self.n, self.dof, (self.g, self.mixing, said) = n, dof, _g_of(g, n, p)
        self.description = f"prior on coefficients: Zellner's g-prior with {said}"

    def log_joint(self, unexplained: Floats, k: int) -> tuple[Floats, Floats]:
        """A grid of g; and for each 1 - R², the log prior mass there plus the log Bayes factor."""
        g, log_masses = np.array([self.g]), np.zeros(1)
        if self.mixing:
            spacing = min(0.3, 1 / math.sqrt(k + 1))  # within an sd, so the sum is the integral
            constant, rise, fall, wall = self.mixing
            g = np.exp(log_g := np.arange(*_LOG_G_RANGE, spacing))
            log_masses = constant + rise * log_g - fall * np.log1p(g) - wall / g + np.log(spacing)
        left = np.log1p(np.outer(unexplained + ROUNDING, g))
        return g, log_masses + 0.5 * ((self.dof - k) * np.log1p(g) - self.dof * left)

    def posterior(self, r2: Floats, k: int) -> tuple[Floats, Floats, Floats]:
        """Each model's log Bayes factor and its chances over a grid; and g / (1 + g) there."""
        g, logs = self.log_joint(1 - r2, k)
        top = logs.max(axis=1, keepdims=True)
        total = (weights := np.exp(logs - top)).sum(axis=1, keepdims=True)
        return (top + np.log(total))[:, 0], weights / total, g / (1 + g)


class GPriorModel(GPriorLaw):
    """The response is centred, and scaled to a sum of squares of 1."""

    def __init__(self, design: Design, prior: GPriorSettings) -> None:
        y, self.weights = design.response.values, design.response.counts
        n = float(self.weights.sum())
        super().__init__(prior.g, n, len(design.matrix), int(n) - design.has_intercept)
        if self.dof < 3 or np.ptp(y) == 0:
            raise InputError("target.response: it must vary, over at least 4 rows. Give more data.")
        centre = float(np.average(y, weights=self.weights)) * design.has_intercept
        largest = float(np.abs(y - centre).max())  # Its square may be out of range.
        scale = largest * math.sqrt(((y - centre) / largest) ** 2 @ self.weights)
        self.y, self.units = (y - centre) / scale, design.units_with_response(centre, scale)
        self.products = design.matrix @ (self.weights * self.y)
        self.description += f"; flat on {'the intercept and ' * design.has_intercept}log σ"

    def draw_scales(self, r2: Floats, k: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """For each model, g / (1 + g) and σ."""
        _, chances, factors = self.posterior(r2, k)
        s = factors[(chances / rng.exponential(size=chances.shape)).argmax(axis=1)]
        return s, np.sqrt((1 - s * r2 + ROUNDING) / rng.chisquare(self.dof, len(s)))


def _g_of(given: float | str | None, n: float, p: int) -> tuple[float, Mixing | None, str]:
    """g, or where it is to start; its prior, if it has one; and the words for both."""
    match given:
        case "zellner_siow":
            mixing = Mixing(0.5 * math.log(n / (2 * math.pi)), -0.5, 0.0, n / 2)
            return n, mixing, "g ~ InverseGamma(1/2, n/2) (Zellner–Siow)"
        case "hyper_g":
            mixing = Mixing(math.log(HYPER_G_A / 2 - 1), 1.0, HYPER_G_A / 2, 0.0)
            return n, mixing, f"the hyper-g prior on g (a = {HYPER_G_A:g})"
        case "bric":
            return max(n, p * p * 1.0), None, f"g = max(n, p²) = {max(n, p * p):,.0f}"
        case None:
            return n, None, f"g = n = {n:,.0f}"
    return float(given), None, f"g = {given:g}"


def regular_root(gram: Floats, floor: float = SINGULAR) -> Floats | None:
    """Its Cholesky factor, unless its columns are collinear."""
    try:
        root = np.linalg.cholesky(gram)
    except np.linalg.LinAlgError:
        return None
    return root if (root.diagonal() ** 2 > floor * gram.diagonal()).all() else None
