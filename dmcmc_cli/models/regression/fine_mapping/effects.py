"""Independent normal effects, with variance w on the scale of z, integrated out.

Variants γ explain Q = u_γᵀ (G_γγ + I / w)⁻¹ u_γ, and their log Bayes factor is

    -½ log det(I + w G_γγ) - (dof / 2) log(1 - Q / dof).

For the study's own LD, dof is about its size. A panel of B people errs in proportion to the signals
themselves, and there dof = -B: a strong signal then lends no certainty to what is left beside it.
A g-prior would not do, for it lets two near copies explain the LD's error by huge opposite effects.
"""

import math
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled import Record
from dmcmc_cli.compiled.vector import log
from dmcmc_cli.inference.kernels.kernel import Every, InTurn, Kernel
from dmcmc_cli.inference.moves import Assembly, Moves
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.state import Continuous
from dmcmc_cli.models.regression.g_prior import ROUNDING
from dmcmc_cli.models.regression.selection.coefficients import Coefficients
from dmcmc_cli.models.regression.selection.factor import Fit
from dmcmc_cli.models.regression.selection.fits import fit_models
from dmcmc_cli.models.regression.selection.gram import MatrixGram
from dmcmc_cli.models.regression.selection.integrated import ChanceObserver
from dmcmc_cli.models.regression.selection.kernels import RedrawSubset
from dmcmc_cli.models.regression.selection.marginals import Marginal
from dmcmc_cli.models.regression.selection.search.pruning import LeastSquares
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.walk import SelectionWalk
from dmcmc_cli.models.regression.selection.weighed import Weighed
from dmcmc_cli.models.regression.selection.workspace import Workspace

MOST_LISTED = 2**25  # models times variants


class Leverage(Record):
    value: float = 0.0  # 1 / (dof - Q)


class SummaryMarginal(Marginal):
    dof: float
    leverage: Leverage

    def left_by(self, explained: float) -> float:
        return max(1.0 - explained / self.dof, ROUNDING)

    def follow(self, fit: Fit, continuous: Any) -> None:
        self.leverage.value = 1.0 / (self.dof * self.left_by(fit.explained))

    def log_marginal(self, fit: Fit) -> float:
        return -0.5 * (fit.log_det + self.dof * math.log(self.left_by(fit.explained)))

    def change(self, gain: float, log_det: float, columns: float) -> float:
        return -0.5 * (log_det + self.dof * log(max(1.0 - self.leverage.value * gain, 1e-300)))


class Effects(Coefficients):
    features = "conditional means"
    has_moments = False

    def __init__(self, space: Space, gram: Floats, products: Floats, w: float, dof: float) -> None:
        """`gram` is G + I / w."""
        self.space, self.gram, self.w, self.dof = space, MatrixGram(gram, products), w, dof
        self.description = f"prior on effects: normal, with variance g = {w:.4g} on the scale of z"
        self.most_enumerable = MOST_LISTED // len(gram)
        self.cost_of_a_model = 3e4 + 20.0 * len(gram)

    def log_evidence(self, x: Array) -> float:
        return float(self._evidences(x[None])[0])

    def _evidences(self, models: Array) -> Floats:
        found = np.full(len(models), -np.inf)
        for fits in fit_models(self.space, self.gram, models, self.space.n_columns):
            roots = fits.inverses.diagonal(axis1=1, axis2=2) / math.sqrt(self.w)
            left = np.maximum(1 - (fits.whitened**2).sum(axis=1) / self.dof, ROUNDING)
            found[fits.rows] = np.log(roots).sum(axis=1) - 0.5 * self.dof * np.log(left)
        return found

    def first_tuning(self) -> tuple[Floats, Tuning]:
        return self.gram.products**2 / self.gram.diagonal, {}

    def least_squares(self) -> LeastSquares:
        """A panel's Q has no bound, so the search is given a total that none can reach."""
        total = max(self.dof, 1 + 10 * self.space.prior.most * self.first_tuning()[0].max())
        return LeastSquares(self.space, self.gram, total, self.w, (1.0,), total, is_chancy=False)

    def moves(self, tuning: Tuning) -> Moves:
        constants = np.full(self.space.n_columns, -0.5 * math.log(self.w))
        shared = Workspace(self.space, tuning, self.gram, constants, self.space.prior.most + 1)

        def new_walk(x: Array) -> SelectionWalk:
            return shared.walk(x, Continuous.of(), SummaryMarginal(float(self.dof), Leverage()))

        def compose(chain: Assembly) -> Kernel:
            beside = Every.of(chain.stride, shared.leaps(), RedrawSubset.new())
            return InTurn(shared.sampler_on(chain.state, chain.sampler), beside)

        return shared.moves(
            new_walk,
            new_state=new_walk,
            costs=shared.costs(),
            compose=compose,
            log_reference_mass=None if shared.layout.n_subset else 0.0,
        )

    def observer(self, state: Any) -> Observer:
        return ChanceObserver()

    def solve(self, rng: np.random.Generator) -> Weighed:
        models = self.space.models()
        return Weighed.of_list(
            self.space, models, self._evidences(models), np.zeros((len(models), 0))
        )
