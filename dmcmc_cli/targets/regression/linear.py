"""Selection for linear regression, under Zellner's g-prior or the Zellner–Siow mixture of them."""

import math
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.mcmc.target import Costs, Enumeration, Findings
from dmcmc_cli.targets.regression import shortlist, tables
from dmcmc_cli.targets.regression.design import INTERCEPT
from dmcmc_cli.targets.regression.factor import SINGULAR
from dmcmc_cli.targets.regression.families import GPrior, Shrinkage, ZellnerSiow
from dmcmc_cli.targets.regression.gram import Gram, build_gram, cross_products
from dmcmc_cli.targets.regression.linear_walk import LinearWalk
from dmcmc_cli.targets.regression.selection import Selection
from dmcmc_cli.targets.regression.settings import LinearSettings

_LOG_G = np.linspace(-6.0, 50.0, 1121)


class LinearSelection(Selection):
    """The response is scaled to a sum of squares of 1."""

    smooth_features = True

    def __init__(self, settings: LinearSettings, neighborhood: NeighborhoodSettings) -> None:
        super().__init__(settings, neighborhood)
        y, self.has_intercept = self.design.response.values, settings.intercept
        self.dof = self.most_columns = self.n - settings.intercept
        if self.dof < 3 or np.ptp(y) == 0:
            raise InputError("target.response: it must vary, over at least 4 rows. Give more data.")
        self.y_centre = float(y.mean()) * settings.intercept
        self.y_scale = float(np.linalg.norm(y - self.y_centre))
        self.y = (y - self.y_centre) / self.y_scale
        self.products = self.design.matrix @ self.y
        self.mixes_g = settings.prior.g == "zellner_siow"
        self.g = float(self.n if self.mixes_g else settings.prior.g or self.n)
        if not self.is_possible(np.zeros(self.n_predictors, np.int8)):
            raise InputError(
                "target.always: these predictors are collinear, or too many. Drop one."
            )
        self.adopt(shortlist.first(self, np.abs(self.products[self.firsts])))

    def family(self) -> GPrior:
        parts = float(self.dof), Shrinkage()
        return ZellnerSiow(*parts, float(self.n)) if self.mixes_g else GPrior(*parts)

    def build_gram(self) -> Gram:
        unweighted, no_ridge = np.zeros(0), np.zeros(self.n_columns)
        return build_gram(self.design.matrix, unweighted, no_ridge, self.products, self.layout)

    def every_model_is_possible(self) -> bool:
        if self.layout.n_guests or self.n_columns > self.dof:
            return False
        return _is_regular(self.gram.cross[self.layout.columns])

    def declared_costs(self, k: float) -> Costs:
        costs = super().declared_costs(k)
        if self.mixes_g:
            return costs._replace(refresh=costs.refresh + 150 + costs.changed / 2, observe=200)
        return costs

    def model_walk(self, x: Array) -> LinearWalk:
        return self.selection_walk(LinearWalk, x, np.array([self.g]), self.family())

    def is_possible(self, x: Array) -> bool:
        columns = self.columns_in(x)
        rows = self.design.matrix[columns]
        return super().is_possible(x) and len(columns) <= self.dof and _is_regular(rows @ rows.T)

    def log_target(self, x: Array) -> float:
        if not self.is_possible(x):
            return -math.inf
        columns = self.design.matrix[self.columns_in(x)].T
        residuals = self.y - columns @ np.linalg.lstsq(columns, self.y)[0]
        by_g = self._log_joint_with_g(np.array([residuals @ residuals]), columns.shape[1])
        return float(np.logaddexp.reduce(by_g[0])) + self.prior.log_probability(x)

    @property
    def _g_values(self) -> Floats:
        return np.exp(_LOG_G) if self.mixes_g else np.array([self.g])

    def _log_joint_with_g(self, unexplained: Floats, k: int) -> Floats:
        """For each 1 - R² and each of `_g_values`: its log prior mass plus the log Bayes factor."""
        g = self._g_values
        logs = 0.5 * ((self.dof - k) * np.log1p(g) - self.dof * np.log1p(np.outer(unexplained, g)))
        if self.mixes_g:
            log_density = 0.5 * (np.log(self.n / (2 * np.pi * g)) - self.n / g)
            logs += log_density + np.log(_LOG_G[1] - _LOG_G[0])
        return logs

    def enumeration_cost(self) -> float:
        return 2.0 * self.n_columns + 300 * self.mixes_g + 30 + 1e9 * (self.n_columns > 512)

    def enumerated(self) -> Enumeration:
        from dmcmc_cli.targets.regression.enumeration import enumerate_models

        return enumerate_models(self)

    @property
    def coefficient_scale(self) -> Floats:
        return self.y_scale / self.design.scale

    def tables(self, findings: Findings) -> dict[str, Any]:
        def terms() -> pd.DataFrame:
            table = self.design.terms_table()
            response: Any = [INTERCEPT * self.has_intercept, "", "", self.y_centre, np.nan]
            table.loc[len(table)] = response
            return table

        return super().tables(findings) | {"terms": terms}

    def coefficient_draws(self, findings: Findings, rng: np.random.Generator) -> pd.DataFrame:
        """Exact draws given each sampled model, made for all the models of one size at once."""
        models = [self.columns_in(x) for x in self.state_columns(tables.resampled(findings, rng))]
        used, sizes = np.unique(np.concatenate(models)), np.array(list(map(len, models)))
        rows = self.design.matrix if len(used) == self.n_columns else self.design.matrix[used]
        gram = cross_products(rows, np.zeros(0), np.arange(len(used)))
        parts, noise = [], np.zeros(len(models))
        for k in np.unique(sizes):
            for draws in np.array_split(np.flatnonzero(sizes == k), 1 + k * k // 2000):
                columns = np.array([models[i] for i in draws], int).reshape(len(draws), k)
                at = np.searchsorted(used, columns)
                slopes, noise[draws] = self._draw(gram[at[..., None], at[:, None]], columns, rng)
                if self.has_intercept:
                    level = self.y_centre + noise[draws] * rng.normal(size=len(draws)) / self.n**0.5
                    level -= (slopes * self.design.centre[columns]).sum(axis=1)
                    parts.append((draws, np.full(len(draws), self.n_columns), level))
                elif k == 0:  # An empty model needs a row too, for its residual sd.
                    parts.append((draws, 0 * draws, 0.0 * draws))
                parts.append((np.repeat(draws, k), columns.ravel(), slopes.ravel()))
        numbers, columns, values = map(np.concatenate, zip(*parts))
        table = tables.long_form(numbers, columns, values, [*self.design.variables, INTERCEPT])
        return table.assign(residual_sd=noise[table["draw"]])

    def _draw(
        self, grams: Floats, columns: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Slopes and the residual sd, in the data's units."""
        roots = np.linalg.cholesky(grams)
        whitened = np.linalg.solve(roots, self.products[columns][..., None])[..., 0]
        r2 = np.minimum((whitened**2).sum(axis=1), 1.0)
        logs = self._log_joint_with_g(1 - r2, columns.shape[1])
        g = self._g_values[(logs + rng.gumbel(size=logs.shape)).argmax(axis=1)]
        s = g / (1 + g)
        sd = np.sqrt((1 - s * r2) / rng.chisquare(self.dof, len(g)))
        noise = (np.sqrt(s) * sd)[:, None] * rng.normal(size=columns.shape)
        whitened = s[:, None] * whitened + noise
        slopes = np.linalg.solve(roots.transpose(0, 2, 1), whitened[..., None])[..., 0]
        return slopes * self.coefficient_scale[columns], sd * self.y_scale


def _is_regular(gram: Floats) -> bool:
    try:
        return bool((np.diag(np.linalg.cholesky(gram)) ** 2 > SINGULAR * np.diag(gram)).all())
    except np.linalg.LinAlgError:
        return False
