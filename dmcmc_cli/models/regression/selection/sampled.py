"""Coefficients that are sampled: any exponential family, under a normal prior."""

from functools import cached_property

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, frozen
from dmcmc_cli.inference.kernels.kernel import Corrected, Every, InTurn, Kernel, OnDemand, Through
from dmcmc_cli.inference.moves import Assembly, Moves
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.state import Continuous
from dmcmc_cli.inference.variational.grid import best_node
from dmcmc_cli.models.regression.design import Design
from dmcmc_cli.models.regression.normal_prior import LEARNT_SD, prior_in_words
from dmcmc_cli.models.regression.posterior import RegressionPosterior
from dmcmc_cli.models.regression.selection.births import Births
from dmcmc_cli.models.regression.selection.coefficients import RegressionCoefficients
from dmcmc_cli.models.regression.selection.correction import CoefficientCorrection
from dmcmc_cli.models.regression.selection.exact_state import (
    ExactObserver,
    ExactState,
    unpacked,
    unpacked_logs,
)
from dmcmc_cli.models.regression.selection.excess import ExactPrior, ExactRows, Excess
from dmcmc_cli.models.regression.selection.gram import RowGram
from dmcmc_cli.models.regression.selection.hamiltonian import Hamiltonian
from dmcmc_cli.models.regression.selection.hyperparameters import LogPriors, UpdateHyperparameters
from dmcmc_cli.models.regression.selection.importance import sample_of, weigh_models
from dmcmc_cli.models.regression.selection.jumps import Jumps
from dmcmc_cli.models.regression.selection.kernels import RedrawSubset
from dmcmc_cli.models.regression.selection.marginals import NormalMarginal
from dmcmc_cli.models.regression.selection.misjudged import FindMisjudged
from dmcmc_cli.models.regression.selection.search.pruning import LeastSquares
from dmcmc_cli.models.regression.selection.slicing import Latest, SliceCoefficients
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.surrogate import (
    TuneSurrogate,
    first_surrogate,
    fit_at,
    matched,
)
from dmcmc_cli.models.regression.selection.walk import SelectionWalk
from dmcmc_cli.models.regression.selection.weighed import Weighed
from dmcmc_cli.models.regression.selection.workspace import Workspace
from dmcmc_cli.models.regression.settings import GlmSettings

MOVES_A_TEST = 2.0  # in cost, where the coefficients are drawn afresh
TESTS_A_SLICE = {False: 32, True: 12}  # by whether the surrogate is poor
TESTS_A_BIRTH = 2
TESTS_A_TRAJECTORY = 16
MOST_MOVES = 100  # for each column between tests. By then the model is independent already.
TESTS_AN_UPDATE = 2  # of the hyperparameters
TESTS_A_JUMP = 0.5  # for each column
STRICTNESSES = 1.0, 0.6, 0.35  # shares of a column's penalty, under which the search prunes
NODES = 20  # of a usual grid, for each hyperparameter


class SampledCoefficients(RegressionCoefficients):
    features = "values"

    def __init__(self, space: Space, design: Design, settings: GlmSettings) -> None:
        self.space, self.design = space, design
        self.whole = RegressionPosterior(*RegressionPosterior.parts_of(design, settings))
        self.hyperparameters = tuple(prior.name for prior in self.whole.hyperparameters)
        self.description, self.units = prior_in_words(design, settings), design.units()
        self.gram = RowGram(design.matrix, design.row_weights, np.zeros(space.n_columns))
        self._fits: dict[bytes, tuple[float, Floats]] = {}
        self.most_enumerable = 2**13 // 4 ** len(self.hyperparameters)
        fits = NODES ** len(self.hyperparameters) + NODES if self.hyperparameters else 0
        self.cost_of_a_model = 1e7 + 1e4 * space.n_rows + fits * (5e5 + 300 * space.n_rows)

    @cached_property
    def exact_rows(self) -> ExactRows:
        return ExactRows.of(self.whole.likelihood)

    @cached_property
    def births(self) -> Births:
        return Births.of(self.space, self.whole)

    def first_tuning(self) -> tuple[Floats, Tuning]:
        promise, fit = first_surrogate(self.space, self.whole)
        fit |= {"misjudged": np.zeros(0, int), "shifts": np.zeros((0, len(self.hyperparameters)))}
        return promise, fit | {"pcn_step": np.array(1.0), "refits": np.array(0)}

    def least_squares(self) -> LeastSquares:
        """On the working response of the model with no predictors."""
        surrogate = matched(self.whole, fit_at(self.whole, self.space.always_columns))
        slopes, curvatures = surrogate.slopes, np.maximum(surrogate.curvatures, 1e-300)
        total = slopes**2 @ (1 / curvatures) + surrogate.prior.fixed @ surrogate.prior.mean**2
        n = float(self.design.response.counts.sum())
        return LeastSquares(self.space, surrogate.gram(), total + 1e-300, n, STRICTNESSES, n)

    def least_log_evidence(self, x: Array) -> float:
        return self._quick_fit(x)[0]

    def _quick_fit(self, x: Array) -> tuple[float, Floats]:
        """The ELBO of the Laplace fit, over about an sd of the best hyperparameters; and those."""
        if (key := np.flatnonzero(x).tobytes()) not in self._fits:
            posterior = self.whole.of_columns(self.space.columns_in(x))
            (logs, q, log_prior, _), spacing = best_node(posterior)
            elbo = posterior.given(logs).expected(*q).value + q.entropy
            self._fits[key] = elbo + log_prior + np.log(spacing).sum(), np.array(logs)
        return self._fits[key]

    def notes_on(self, x: Array) -> list[str]:
        return self.whole.of_columns(self.space.columns_in(x)).doubts(self.design)

    def tuning_at(self, x: Array) -> Tuning:
        return fit_at(self.whole, self.space.columns_in(x))

    def moves(self, tuning: Tuning) -> Moves:
        space, data, pcn_step = self.space, self.whole.likelihood, float(tuning["pcn_step"])
        surrogate, priors = matched(self.whole, tuning), self.whole.hyperparameters
        is_poor, prior = bool(tuning["refits"]), surrogate.prior
        shared = Workspace(space, tuning, surrogate.gram(), prior.log_at_zero, space.n_columns)
        excess = Excess(
            exact=self.exact_rows,
            prior=ExactPrior.of(prior, is_learnt=LEARNT_SD in priors),
            data=frozen(data.matrix),
            linear=frozen(data.values - surrogate.slopes),
            curvatures=frozen(surrogate.curvatures),
        )

        def new_walk(x: Array) -> SelectionWalk:
            return shared.walk(x, Continuous.of(), NormalMarginal())

        def compose(chain: Assembly) -> Kernel:
            walk = chain.state.surrogate
            correction = CoefficientCorrection.of(
                chain.state, pcn_step, is_poor=is_poor, is_new=chain.is_new
            )
            sampler = Through(walk, shared.sampler_on(walk, chain.sampler))
            leaps = Corrected.of(Through(walk, shared.leaps()), correction)
            log_priors = LogPriors.of(priors)
            update = UpdateHyperparameters(log_priors, frozen(tuning["fit_widths"]))
            jumps = Jumps.of(chain.state, tuning, log_priors)
            optional = [
                (self.births, TESTS_A_BIRTH, self.births.is_lopsided.any()),
                (Hamiltonian.of(correction), TESTS_A_TRAJECTORY * pcn_step, is_poor),
                (update, TESTS_AN_UPDATE, priors),
                (jumps, TESTS_A_JUMP * k, len(jumps.misjudged)),
            ]
            beside = Every.of(
                chain.stride,
                leaps,
                Through(walk, RedrawSubset.new()),
                Every.of(TESTS_A_SLICE[is_poor] * pcn_step, SliceCoefficients(Latest())),
                *(
                    OnDemand.on(chain.state, gap if due else None, own)
                    for own, gap, due in optional
                ),
            )
            return InTurn(Corrected.of(sampler, correction), beside)

        costs, k = shared.costs(), shared.usual_columns
        test = space.n_rows * (2 + 0.2 * k) + 30 * k + k**3 / 3
        costs = costs._replace(
            auxiliary=costs.auxiliary + test + costs.changed,
            auxiliary_share=min(
                MOVES_A_TEST * pcn_step, MOST_MOVES * k * (costs.apply + costs.changed) / test
            ),
            restore=costs.restore + test,
            features=3 * k,
            stretch=test,
        )
        find_misjudged = FindMisjudged(space, shared.source, prior.log_at_zero, self._quick_fit)
        return shared.moves(
            new_walk,
            new_state=lambda x: ExactState.around(
                new_walk(x), excess, tuning["fit_logs"], space.blank_snapshot
            ),
            costs=costs,
            compose=compose,
            stages=[TuneSurrogate(space), find_misjudged],
            log_reference_mass=None if shared.layout.n_subset else 0.0,
        )

    def observer(self, state: ExactState) -> Observer:
        return ExactObserver(len(state.columns) + len(self.hyperparameters))

    def draws(self, snapshots: Array, rng: np.random.Generator) -> pd.DataFrame:
        draws, columns, values = unpacked(self.space, snapshots)
        if self.hyperparameters:  # An empty model needs a row too, to hold them.
            empty = np.setdiff1d(np.arange(len(snapshots)), draws)
            draws = np.append(draws, empty)
            columns, values = np.pad(columns, (0, len(empty))), np.pad(values, (0, len(empty)))
        table = self.units.long_table(draws, columns, values)
        others = np.exp(unpacked_logs(snapshots, len(self.hyperparameters)))[table["draw"]]
        return table.assign(**dict(zip(self.hyperparameters, others.T)))

    def log_evidence(self, x: Array) -> float:
        posterior = self.whole.of_columns(self.space.columns_in(x))
        return sample_of(posterior, np.random.default_rng(0)).log_evidence

    def solve(self, rng: np.random.Generator) -> Weighed:
        return weigh_models(self.space, self.whole, rng)
