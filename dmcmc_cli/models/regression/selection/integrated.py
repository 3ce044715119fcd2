"""Coefficients that integrate out: a normal response, under Zellner's g-prior or a mixture."""

import math
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import outline
from dmcmc_cli.compiled.vector import exp, unsigned
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.kernels.kernel import Every, InTurn, Kernel
from dmcmc_cli.inference.moves import Assembly, Moves
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.models.regression.design import Design
from dmcmc_cli.models.regression.g_prior import ROUNDING, GPriorLaw, GPriorModel, regular_root
from dmcmc_cli.models.regression.selection.coefficients import Coefficients, RegressionCoefficients
from dmcmc_cli.models.regression.selection.enumeration import MOST_COLUMNS, enumerate_models
from dmcmc_cli.models.regression.selection.fits import Fits, fit_models
from dmcmc_cli.models.regression.selection.gram import GramSource, RowGram
from dmcmc_cli.models.regression.selection.kernels import RedrawSubset, UpdateG
from dmcmc_cli.models.regression.selection.marginals import (
    G,
    GPrior,
    MixedG,
    Shrinkage,
)
from dmcmc_cli.models.regression.selection.search.pruning import LeastSquares
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.walk import SelectionWalk
from dmcmc_cli.models.regression.selection.weighed import Weighed
from dmcmc_cli.models.regression.selection.workspace import Workspace
from dmcmc_cli.models.regression.settings import NOISE, GPriorSettings

MOST_LISTED = 2**20  # models times columns


class ChanceObserver(Observer):
    """Each predictor's chance given the rest."""

    def observe(self, state: SelectionWalk, out: Floats) -> None:
        out[0] = state.sums.n_in

    def snapshot(self, state: SelectionWalk, out: Array) -> None:
        state.pack(out)

    def add_features(self, state: SelectionWalk, out: Floats, weight: float) -> None:
        self.add_chances(state, out, weight)

    @outline
    def add_chances(self, walk: SelectionWalk, out: Floats, weight: float) -> None:
        chances, signs = walk.scratch, walk.working.signs
        walk.log_ratios(chances)
        for slot in range(len(chances)):
            odds = exp(min(chances[slot], 700.0))
            chances[slot] = weight * (odds if signs[slot] > 0.0 else 1.0) / (1.0 + odds)
        for slot in range(len(chances)):
            out[unsigned(walk.working.predictors[slot])] += chances[slot]


class RaoBlackwellObserver(ChanceObserver):
    """And each coefficient's moments given the model."""

    def add_features(self, state: SelectionWalk, out: Floats, weight: float) -> None:
        self.add_chances(state, out, weight)
        factor, prior, n = state.factor, state.marginal, len(state.gram.diagonal)
        means, squares = out[len(state.x) :], out[len(state.x) + n :]
        s = prior.shrinkage.factor
        noise = prior.unexplained(factor.fit.explained, state.continuous.g[0]) / (prior.dof - 2.0)
        for a in range(factor.fit.count):
            column, mean = state.working.columns[factor.active[a]], s * factor.coefficients[a]
            means[column] += weight * mean
            squares[column] += weight * (mean * mean + s * noise * factor.inverse[a, a])


class IntegratedCoefficients(Coefficients):
    features = "conditional means"
    most_enumerable = 2**25

    def __init__(self, space: Space, gram: GramSource, law: GPriorLaw) -> None:
        self.space, self.gram, self.law, self.description = space, gram, law, law.description
        self.dof, self.g, self.mixes_g = law.dof, law.g, law.mixing is not None
        self.cost_of_a_model = 2.0 * space.n_columns + 300 * self.mixes_g + 30
        if space.n_columns > MOST_COLUMNS:
            self.cost_of_a_model = np.inf
        if not self.is_possible(np.zeros(space.n_predictors, np.int8)):
            raise InputError(
                "target.always: these predictors are collinear, or too many. Drop one."
            )

    def _prior(self) -> GPrior:
        parts = float(self.dof), Shrinkage()
        prior = MixedG(*parts, *mixing) if (mixing := self.law.mixing) else GPrior(*parts)
        prior.set_g(self.g)
        return prior

    def is_possible(self, x: Array) -> bool:
        columns = self.space.columns_in(x)
        return (
            len(columns) <= self.dof and regular_root(self.gram.block(columns, columns)) is not None
        )

    def log_evidence(self, x: Array) -> float:
        columns = self.space.columns_in(x)
        _, by_g = self.law.log_joint(np.array([self._unexplained(columns)]), len(columns))
        return float(np.logaddexp.reduce(by_g[0]))

    def _unexplained(self, columns: Ints) -> float:
        products = self.gram.products[columns]
        explained = products @ np.linalg.solve(self.gram.block(columns, columns), products)
        return max(1 - float(explained), 0.0)

    def first_tuning(self) -> tuple[Floats, Tuning]:
        return np.abs(self.gram.products), {}

    def least_squares(self) -> LeastSquares:
        return LeastSquares(self.space, self.gram, 1.0, self.g, (1.0,), self.law.n)

    def moves(self, tuning: Tuning) -> Moves:
        space = self.space
        shared = Workspace(space, tuning, self.gram, np.zeros(space.n_columns), self.dof)
        costs = shared.costs()
        if self.mixes_g:
            costs = costs._replace(auxiliary=costs.auxiliary + 150 + costs.changed / 2, observe=200)

        def new_walk(x: Array) -> SelectionWalk:
            return shared.walk(x, G.of(g=self.g), self._prior())

        def compose(chain: Assembly) -> Kernel:
            beside = [UpdateG()] * self.mixes_g + [shared.leaps(), RedrawSubset.new()]
            return InTurn(
                shared.sampler_on(chain.state, chain.sampler), Every.of(chain.stride, *beside)
            )

        is_whole = shared.layout.n_subset == 0 and space.n_columns <= self.dof
        reaches_all = (
            is_whole and regular_root(shared.gram.cross[shared.layout.columns]) is not None
        )
        reference = 0.0 if reaches_all else None
        return shared.moves(
            new_walk, new_state=new_walk, costs=costs, compose=compose, log_reference_mass=reference
        )

    def observer(self, state: Any) -> Observer:
        return RaoBlackwellObserver()

    def solve(self, rng: np.random.Generator) -> Weighed:
        """A short list is fitted model by model, which takes less time than compiling would."""
        space = self.space
        if space.log_n_models + math.log(space.n_columns) > math.log(MOST_LISTED):
            return enumerate_models(space, self.gram, self._prior)
        models = space.models()
        evidences = np.full(len(models), -np.inf)
        moments = np.zeros((2, len(models), space.n_columns))
        for fits in fit_models(space, self.gram, models, self.dof):
            evidences[fits.rows], chances, s = self.law.posterior(fits.r2, fits.columns.shape[1])
            first, second = (chances @ s)[:, None], (chances @ s**2)[:, None]
            noise = (first - second * fits.r2[:, None]) / (self.dof - 2)
            slopes, at = fits.slopes(fits.whitened), (fits.rows[:, None], fits.columns)
            moments[0][at] = first * slopes
            moments[1][at] = second * slopes**2 + noise * fits.variances()
        return Weighed.of_list(space, models, evidences, np.hstack([*moments]))


class LinearCoefficients(IntegratedCoefficients, RegressionCoefficients):
    def __init__(self, space: Space, design: Design, prior: GPriorSettings) -> None:
        self.design, self.model = design, (model := GPriorModel(design, prior))
        self.units = model.units
        super().__init__(space, RowGram(design.matrix, design.row_weights, model.products), model)

    def _unexplained(self, columns: Ints) -> float:
        slopes = np.linalg.lstsq(self.gram.block(columns, columns), self.gram.products[columns])[0]
        residuals = self.model.y - slopes @ self.design.matrix[columns]
        return float(residuals**2 @ self.model.weights)

    def notes_on(self, x: Array) -> list[str]:
        if self._unexplained(self.space.columns_in(x)) > 100 * ROUNDING:
            return []
        return [
            "The predictors give the response almost exactly. An effect of under a millionth of "
            "its sd cannot be told from rounding, and is left out."
        ]

    def draws(self, snapshots: Array, rng: np.random.Generator) -> pd.DataFrame:
        """Exact draws given each model."""
        parts, noise = [], np.zeros(len(snapshots))
        for fits in fit_models(
            self.space, self.gram, self.space.bits(snapshots), self.dof, floor=0.0
        ):
            draws, k = fits.rows, fits.columns.shape[1]
            slopes, noise[draws] = self._draw(fits, rng)
            if (intercept := self.units.intercept) is not None:
                level = noise[draws] * rng.normal(size=len(draws)) / self.model.n**0.5
                parts.append((draws, np.full(len(draws), intercept), level))
            elif k == 0:  # An empty model needs a row too, for its residual sd.
                parts.append((draws, 0 * draws, 0.0 * draws))
            parts.append((np.repeat(draws, k), fits.columns.ravel(), slopes.ravel()))
        table = self.units.long_table(*map(np.concatenate, zip(*parts)))
        return table.assign(**{NOISE: noise[table["draw"]] * self.units.per_unit[-1]})

    def _draw(self, fits: Fits, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Slopes and the residual sd."""
        s, sd = self.model.draw_scales(fits.r2, fits.columns.shape[1], rng)
        noise = (np.sqrt(s) * sd)[:, None] * rng.normal(size=fits.columns.shape)
        return fits.slopes(s[:, None] * fits.whitened + noise), sd
