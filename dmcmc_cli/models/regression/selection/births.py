"""Adding or dropping a predictor under the exact likelihood, with no help from the surrogate.

Where a few rows make up most of a column, as with a miscoded value or a rare category, they may
bound its coefficient on one side only. Most of its posterior is then in a tail as wide as the
prior, which the surrogate never proposes. So these columns are also offered draws from the prior.
"""

import math
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Array, Floats, frozen
from dmcmc_cli.compiled import outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.models.regression.posterior import RegressionPosterior
from dmcmc_cli.models.regression.selection.exact_state import ExactState
from dmcmc_cli.models.regression.selection.space import Space

LOPSIDED = 0.1  # One row has this share of its column's sum of squares.
MOST_PICKS = 64


class Births(Kernel):
    is_lopsided: Array  # by predictor
    prior_means: Floats  # by column
    prior_sds: Floats

    @classmethod
    def of(cls, space: Space, whole: RegressionPosterior) -> Self:
        data = whole.likelihood.matrix
        largest = np.maximum(data.max(axis=1), -data.min(axis=1)) ** 2
        is_lopsided = (largest > LOPSIDED * np.einsum("ij,ij->i", data, data))[space.firsts]
        is_lopsided &= space.widths == 1
        sds = whole.prior.precision.diagonal**-0.5
        return cls(frozen(is_lopsided, bool), frozen(whole.prior.mean), frozen(sds))

    @outline
    def step(self, state: ExactState, rng: Variates) -> bool:
        working = state.surrogate.working
        for _ in range(MOST_PICKS):
            slot = rng.below(len(working.predictors))
            if self.is_lopsided[working.predictors[slot]]:
                return self.flip(state, slot, rng)
        return False

    def flip(self, state: ExactState, slot: int, rng: Variates) -> bool:
        """The other coefficients stay as they are."""
        walk, place, fit = state.surrogate, state.place(slot), state.surrogate.factor.fit
        mean, sd, sign = self.prior_means[place], self.prior_sds[place], walk.working.signs[slot]
        value = mean + sd * rng.normal() if sign > 0.0 else state.coefficient(slot)
        log_ratio, before = walk.log_ratio(slot), fit.log_det - fit.explained
        if log_ratio == -math.inf:
            return False
        walk.apply(slot)
        columns, pull = walk.factor.active[: fit.count], walk.gram.products[place]
        for i, column in enumerate(columns):
            state.vector[i] = value if column == slot else state.coefficient(column)
            if column != slot:
                pull -= state.vector[i] * walk.gram.entry(walk.working.columns, slot, column)
        # The change in the coefficients' density under the surrogate, over that of the draw:
        own = value * (pull - 0.5 * value * walk.gram.diagonal[place])
        own += 0.5 * ((value - mean) / sd) ** 2 + math.log(sd)
        log_ratio += sign * own + 0.5 * (fit.log_det - fit.explained - before)
        log_excess = state.log_excess(columns)
        if rng.accepts(log_ratio + state.now.beta * (log_excess - state.accepted.log_excess)):
            state.become(columns, log_excess)
        else:
            walk.apply(slot)
        return True
