"""`vi` for a linear model, which needs no approximation: given g, the posterior is a Student t."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from dmcmc_cli.arrays import LEVELS, Floats
from dmcmc_cli.errors import WrongCommand
from dmcmc_cli.inference.variational.posterior import ClosedForm
from dmcmc_cli.inference.variational.tables import DRAWS, matrix_tables
from dmcmc_cli.limits import require_memory
from dmcmc_cli.models.regression.design import read_design
from dmcmc_cli.models.regression.g_prior import ROUNDING, GPriorModel, regular_root
from dmcmc_cli.models.regression.settings import NOISE

NEGLIGIBLE = 1e-12  # a chance of some g
BISECTIONS = 45
_COLLINEAR = (
    "target.predictors: they are collinear, or more than the rows, so they cannot all be fitted at "
    "once. Drop some, or select among them with `dmcmc sample`."
)


class LinearFit(ClosedForm):
    def __init__(self, settings: Any, rows: Any = None) -> None:
        self.design = design = read_design(settings, selecting=True, rows=rows)
        self.model = model = GPriorModel(design, settings.prior)
        self.names = model.units.names[: len(design.matrix) + design.has_intercept]
        self.description, self.notes = [*design.description, model.description], design.notes
        self.rows, self.outcomes = design.rows, design.outcomes
        self.baseline = "the intercept alone" if design.has_intercept else "no coefficient"
        self.root = self._inverse_root()
        whitened = self.root @ model.products
        self.slopes, self.r2 = whitened @ self.root, min(whitened @ whitened, 1.0)
        evidence, chances, factors = model.posterior(np.array([self.r2]), len(self.root))
        self.log_evidence, is_kept = float(evidence[0]), chances[0] > NEGLIGIBLE
        self.chances, self.factors = chances[0, is_kept], factors[is_kept]

    def _inverse_root(self) -> Floats:
        """L⁻¹, where L Lᵀ is the Gram matrix."""
        matrix, refusal = self.design.matrix, WrongCommand(_COLLINEAR)
        if len(matrix) > min(self.model.dof, matrix.shape[1]):
            raise refusal
        require_memory(8.0 * matrix.size + 48.0 * len(matrix) ** 2, "target: its Gram matrix")
        weighted = matrix * np.sqrt(self.model.weights)
        if (root := regular_root(weighted @ weighted.T)) is None:
            raise refusal
        return np.linalg.inv(root)

    def _in_units(self, slopes: Floats, level: Floats | float = 0.0) -> Floats:
        """Of rows of slopes, and of the mean response: the linear part of the change of units."""
        both = np.column_stack([slopes, np.broadcast_to(level, len(slopes))])
        return self.model.units.of_rows(both)[:, : len(self.names)]

    @cached_property
    def _offset(self) -> Floats:
        return (np.arange(len(self.names)) == len(self.slopes)) * self.model.units.response_centre

    def tables(self, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
        model, s, chances = self.model, self.factors, self.chances
        fitted, root = self._in_units(self.slopes[None])[0], self._in_units(self.root)
        level = self._in_units(0 * self.slopes[None], model.n**-0.5)[0]
        noise = (1 - s * self.r2 + ROUNDING) / model.dof  # by g, the square of the t's scale
        inflation, shrinkage = model.dof / (model.dof - 2), chances @ s
        covariance = inflation * (chances @ (noise * s) * root.T @ root)
        covariance += inflation * (chances @ noise) * np.outer(level, level)
        covariance += chances @ (s - shrinkage) ** 2 * np.outer(fitted, fitted)
        scales = np.sqrt(noise[:, None] * (np.outer(s, (root**2).sum(axis=0)) + level**2))
        low, high = self._interval(self._offset + np.outer(s, fitted), scales)
        mean, sd = self._offset + shrinkage * fitted, np.sqrt(covariance.diagonal())
        columns = {"variable": self.names, "mean": mean, "sd": sd, "low": low, "high": high}
        draws, sigma = self._draws(rng)
        return {
            "coefficients": pd.DataFrame(columns | {"q_mean": mean, "q_sd": sd, "mcse": 0.0}),
            **matrix_tables(list(self.names), covariance, draws, {NOISE: sigma}),
            "terms": self.design.terms_table(model.units),
        }

    def _interval(self, centres: Floats, scales: Floats) -> Floats:
        """Of a mixture over g, whose quantiles lie among those of its parts."""
        parts = centres + scales * stdtrit(self.model.dof, LEVELS)[:, None, None]
        low, high = parts.min(axis=1), parts.max(axis=1)
        for _ in range(BISECTIONS * (len(centres) > 1)):
            middle = (low + high) / 2
            below = self.chances @ stdtr(self.model.dof, (middle[:, None] - centres) / scales)
            low, high = np.where(below < LEVELS[:, None], [middle, high], [low, middle])
        return (low + high) / 2

    def _draws(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        model, k = self.model, len(self.slopes)
        s, sigma = model.draw_scales(np.full(DRAWS, self.r2), k, rng)
        errors = (np.sqrt(s) * sigma)[:, None] * rng.normal(size=(DRAWS, k)) @ self.root
        level = sigma * rng.normal(size=DRAWS) / model.n**0.5
        draws = self._offset + self._in_units(np.outer(s, self.slopes) + errors, level)
        return draws, sigma * model.units.per_unit[-1]
