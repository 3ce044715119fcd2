"""Coefficients that are sampled: any exponential family, with independent normal priors."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, frozen
from dmcmc_cli.inference.costs import NEVER
from dmcmc_cli.inference.kernels.kernel import Corrected, Every, InTurn, Kernel, Through
from dmcmc_cli.inference.moves import Assembly, Moves
from dmcmc_cli.inference.observer import Estimates, Observer
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.state import Continuous
from dmcmc_cli.inference.variational.importance import importance_sample
from dmcmc_cli.inference.variational.natural import fit_natural, laplace
from dmcmc_cli.inference.variational.sample import Sample
from dmcmc_cli.models.regression.likelihood import Likelihood
from dmcmc_cli.models.regression.posterior import (
    RegressionPosterior,
    coefficient_priors,
    prior_in_words,
)
from dmcmc_cli.models.regression.selection.births import Births
from dmcmc_cli.models.regression.selection.coefficients import Coefficients
from dmcmc_cli.models.regression.selection.correction import CoefficientCorrection
from dmcmc_cli.models.regression.selection.exact_state import (
    ExactObserver,
    ExactState,
    Excess,
    compiled_family,
    unpacked,
)
from dmcmc_cli.models.regression.selection.gram import RowGram
from dmcmc_cli.models.regression.selection.kernels import RedrawSubset
from dmcmc_cli.models.regression.selection.marginals import NormalMarginal
from dmcmc_cli.models.regression.selection.search.pruning import LeastSquares
from dmcmc_cli.models.regression.selection.slicing import SliceCoefficients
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
from dmcmc_cli.models.regression.settings import COEFFICIENT_DRAWS, GlmSettings

MOVES_A_TEST = 2.0  # in cost, where the coefficients are drawn afresh
TESTS_A_SLICE = {False: 32, True: 12}  # by whether the surrogate is poor
TESTS_A_BIRTH = 2
MOST_JUMPS = 100  # for each column between tests. By then the model is independent already.
MOST_KEPT = 2**25  # numbers, of all the models' coefficients in an enumeration
MOST_UNSOUND = 1e-4  # probability, of the models whose importance weights cannot be trusted


class SampledCoefficients(Coefficients):
    features = "values"
    most_enumerable = 2**13

    def __init__(self, space: Space, settings: GlmSettings) -> None:
        self.space, design = space, space.design
        priors, self.description = (
            coefficient_priors(design, settings.prior),
            prior_in_words(design, settings),
        )
        self.whole = RegressionPosterior(Likelihood.of(design), *priors)
        self.units, self.cost_of_a_model = design.units(), 1e7 + 1e4 * space.n_rows
        self.gram = RowGram(design.matrix, space.weights, *np.zeros((2, space.n_columns)))

    @cached_property
    def births(self) -> Births:
        return Births.of(self.space, self.whole)

    def first_tuning(self) -> tuple[Floats, Tuning]:
        promise, fit = first_surrogate(self.space, self.whole)
        return promise, fit | {"pcn_step": np.array(1.0), "refits": np.array(0)}

    def least_squares(self) -> LeastSquares:
        """On the working response of the model with no predictors."""
        surrogate = matched(self.whole.likelihood, fit_at(self.whole, self.space.always_columns))
        slopes, curvatures = surrogate.slopes, np.maximum(surrogate.curvatures, 1e-300)
        gram = surrogate.gram(self.whole)
        total = slopes**2 @ (1 / curvatures) + self.whole.precision @ self.whole.prior_mean**2
        n = float(self.space.design.response.counts.sum())
        return LeastSquares(self.space, gram, total + 1e-300, n, (1.0, 0.6, 0.35), n)

    def least_log_evidence(self, x: Array) -> float:
        """The ELBO of the Laplace fit."""
        posterior = self.whole.of_columns(self.space.columns_in(x))
        fit = laplace(posterior)
        return posterior.expected(*fit).value + fit.entropy

    def tuning_at(self, x: Array) -> Tuning:
        return fit_at(self.whole, self.space.columns_in(x))

    def moves(self, tuning: Tuning) -> Moves:
        space, data, pcn_step = self.space, self.whole.likelihood, float(tuning["pcn_step"])
        surrogate = matched(data, tuning)
        gram, is_poor = surrogate.gram(self.whole), bool(tuning["refits"])
        shared = Workspace(space, tuning, gram, self.whole.log_prior_at_zero, space.n_columns)
        excess = Excess(
            family=compiled_family(type(data.family)),
            data=frozen(data.matrix),
            linear=frozen(data.values - surrogate.slopes),
            curvatures=frozen(surrogate.curvatures),
            sizes=frozen(data.sizes),
            constant=data.constant,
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
            slices = Every.of(TESTS_A_SLICE[is_poor] * pcn_step, SliceCoefficients())
            births = Every.of(
                TESTS_A_BIRTH if self.births.is_lopsided.any() else NEVER, self.births
            )
            beside = Every.of(
                chain.stride, leaps, Through(walk, RedrawSubset.new()), slices, births
            )
            return InTurn(Corrected.of(sampler, correction), beside)

        costs, k = shared.costs(), shared.usual_columns
        test = space.n_rows * (2 + 0.2 * k) + 30 * k + k**3 / 3
        costs = costs._replace(
            auxiliary=costs.auxiliary + test + costs.changed,
            auxiliary_share=min(
                MOVES_A_TEST * pcn_step, MOST_JUMPS * k * (costs.apply + costs.changed) / test
            ),
            restore=costs.restore + test,
            features=3 * k,
            stretch=test,
        )
        return shared.moves(
            new_walk,
            new_state=lambda x: ExactState.around(new_walk(x), excess, space.blank_snapshot),
            costs=costs,
            compose=compose,
            stages=[TuneSurrogate(space)],
            log_reference_mass=None if shared.layout.n_subset else 0.0,
        )

    def observer(self, state: ExactState) -> Observer:
        return ExactObserver(len(state.columns))

    def draws(self, snapshots: Array, rng: np.random.Generator) -> pd.DataFrame:
        return self.units.long_table(*unpacked(self.space, snapshots))

    # A model's evidence has no closed form. These take it from importance sampling.

    def _sample_of(self, x: Array, rng: np.random.Generator) -> Sample:
        posterior = self.whole.of_columns(np.sort(self.space.columns_in(x)))
        return importance_sample(posterior, fit_natural(posterior).q, rng, least_draws=1000)

    def log_evidence(self, x: Array) -> float:
        return self._sample_of(x, np.random.default_rng(0)).log_evidence

    def solve(self, rng: np.random.Generator) -> Weighed:
        space, models = self.space, self.space.models()
        evidences, errors, sizes, is_unsound = np.zeros((4, len(models)))
        moments = np.zeros((len(models), 2, space.n_columns))
        each = max(4, min(COEFFICIENT_DRAWS, MOST_KEPT // moments.size))
        coefficients = np.zeros((len(models), each, space.n_columns), np.float32)
        for i, x in enumerate(models):
            sample, columns = self._sample_of(x, rng), np.sort(space.columns_in(x))
            evidences[i], errors[i], sizes[i] = sample.log_evidence, sample.mcse, sample.ess
            is_unsound[i] = not sample.is_sound
            moments[i][:, columns] = [sample.weights @ sample.points**power for power in (1, 2)]
            coefficients[i, :, : len(columns)] = sample.resampled(each, rng)
        found = Weighed.of_list(
            space, models, evidences, moments.reshape(len(models), -1), errors, sizes
        )

        # A model has as many snapshots as it is likely to be asked for, each with coefficients.
        chances = np.exp(evidences + space.prior.log_probability(models) - found.log_evidence)
        counts = np.minimum(np.ceil(chances * COEFFICIENT_DRAWS), each).astype(int)
        rows, draws = np.nonzero(np.arange(each) < counts[:, None])
        snapshots = np.hstack(
            [space.packed(models)[rows], coefficients[rows, draws].view(np.uint8)]
        )
        weights = chances[rows] / counts[rows]

        def mcse_of_events(events: Array, count: int) -> Floats:
            """An error in one model's evidence moves its own event, and all the rest against it."""
            shares = np.bincount(events, weights, count)[:count]
            own = np.bincount(events, weights * (chances * errors**2)[rows], count)[:count]
            return np.sqrt((own * (1 - 2 * shares) + shares**2 * (chances**2 @ errors**2)).clip(0))

        return replace(
            found,
            estimates=Estimates(
                found.estimates.features, snapshots, weights, mcse_of_events=mcse_of_events
            ),
            log_targets=np.log(chances[rows]) + found.log_evidence,
            is_sound=chances @ is_unsound < MOST_UNSOUND,
        )
