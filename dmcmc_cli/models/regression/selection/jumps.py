"""Adding or dropping a predictor with every coefficient fitted afresh, under the exact likelihood.

One surrogate cannot serve two models that fit very differently, as where a factor and a large
dispersion are rival explanations of the same spread. It would never propose the other. These
reversible jumps (Green 1995) draw from each model's own Laplace fit. They cost as much as many
tests, so warm-up asks for them only where it finds a predictor that the surrogate misjudges.
"""

import math
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import linear_algebra as la
from dmcmc_cli.compiled import outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import add_scaled, copy, dot
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.models.regression.selection.exact_state import ExactState
from dmcmc_cli.models.regression.selection.hyperparameters import LogPriors
from dmcmc_cli.models.regression.selection.walk import NO_SLOT

MISJUDGED_SHARE = 0.5  # of the jumps. The rest keep a chain moving where the surrogate is poor.
MOST_ITERATIONS, MOST_HALVINGS, SETTLED = 40, 40, 0.02  # of Newton's method; the last, in nats
SPARE_DOF = 8  # of the proposal's t, beyond twice its dimension


class Jumps(Kernel):
    misjudged: Ints  # predictors
    shifts: Floats  # by predictor, what adding it does to the hyperparameters' logs
    priors: LogPriors
    # Scratch:
    mode: Floats
    change: Floats
    root: Floats  # of the precision there
    old_logs: Floats

    @classmethod
    def of(cls, state: ExactState, tuning: Tuning, priors: LogPriors) -> Self:
        size, misjudged = len(state.columns), frozen(tuning["misjudged"], np.int64)
        shifts = np.zeros((len(state.x), len(priors.middles)))
        shifts[misjudged] = tuning["shifts"]
        scratch = np.zeros(size), np.zeros(size), np.zeros((size, size))
        return cls(misjudged, frozen(shifts), priors, *scratch, np.zeros(shifts.shape[1]))

    @outline
    def step(self, state: ExactState, rng: Variates) -> bool:
        walk, logs = state.surrogate, state.continuous.logs
        slot = rng.below(walk.n_moves())
        if rng.uniform() < MISJUDGED_SHARE:
            slot = walk.working.slots[self.misjudged[rng.below(len(self.misjudged))]]
        log_ratio = -math.inf if slot == NO_SLOT else walk.log_ratio(slot)
        if log_ratio == -math.inf:
            return False
        columns = walk.factor.active[: walk.factor.fit.count]
        if not self.fit(state, columns):
            return False
        state.load_coefficients(columns)
        log_ratio -= self.log_weight(state, columns)

        copy(self.old_logs, logs)
        way = walk.working.signs[slot] * state.now.beta
        add_scaled(logs, way, self.shifts[walk.working.predictors[slot]])
        walk.apply(slot)
        columns = walk.factor.active[: walk.factor.fit.count]
        if self.priors.log_density(logs) > -math.inf and self.fit(state, columns):
            self.draw(state.vector[: len(columns)], rng)
            if rng.accepts(log_ratio + self.log_weight(state, columns)):
                state.become(columns, state.log_excess(columns))
                return True
        copy(logs, self.old_logs)
        walk.apply(slot)
        return True

    @outline
    def height(self, state: ExactState, columns: Ints) -> float:
        """The tempered log density of the coefficients in `vector`, but for a constant."""
        gram, places, total = state.surrogate.gram, state.surrogate.working.columns, 0.0
        for i, column in enumerate(columns):
            pull = gram.products[places[column]]
            for j, other in enumerate(columns):
                pull -= 0.5 * gram.entry(places, column, other) * state.vector[j]
            total += pull * state.vector[i]
        return total + state.now.beta * state.log_excess(columns)

    @outline
    def log_weight(self, state: ExactState, columns: Ints) -> float:
        """Of the unknowns given the model, over the proposal that `fit` has made."""
        fit, k = state.surrogate.factor.fit, len(columns)
        total = self.height(state, columns) + 0.5 * (fit.log_det - fit.explained)
        z, dof = self.change[:k], SPARE_DOF + 2.0 * k
        for i in range(k):
            z[i] = state.vector[i] - self.mode[i]
            total -= math.log(self.root[i, i])
        la.multiply_transposed(self.root, z)
        total += 0.5 * (dof + k) * math.log1p(dot(z, z) / dof) + 0.5 * k * math.log(0.5 * dof)
        total += math.lgamma(0.5 * dof) - math.lgamma(0.5 * (dof + k))
        return total + self.priors.log_density(state.continuous.logs)

    def draw(self, out: Floats, rng: Variates) -> None:
        half_dof, gamma = SPARE_DOF // 2 + len(out), 0.0
        for _ in range(half_dof):
            gamma += rng.exponential()
        for i in range(len(out)):
            out[i] = rng.normal() * math.sqrt(half_dof / gamma)
        la.solve_transposed(self.root, out)
        add_scaled(out, 1.0, self.mode[: len(out)])

    @outline
    def fit(self, state: ExactState, columns: Ints) -> bool:
        """By Newton's method from the surrogate's mean, so that it depends only on the model and
        the hyperparameters. Return whether it succeeded."""
        mode, change = self.mode[: len(columns)], self.change[: len(columns)]
        copy(mode, state.surrogate.factor.coefficients)
        copy(state.vector[: len(columns)], mode)
        height = self.height(state, columns)
        for _ in range(MOST_ITERATIONS):
            self.expand(state, columns)
            if la.cholesky(self.root, len(columns), 0.0) == -math.inf:
                return False
            la.solve_lower(self.root, change)
            if dot(change, change) < 2.0 * SETTLED:
                break
            la.solve_transposed(self.root, change)
            height = self.climb(state, columns, height)
        return True

    def climb(self, state: ExactState, columns: Ints, height: float) -> float:
        """Move `mode` by as much of `change` as takes it higher."""
        for halvings in range(MOST_HALVINGS):
            for i in range(len(columns)):
                state.vector[i] = self.mode[i] + self.change[i] * 0.5**halvings
            higher = self.height(state, columns)
            if higher > height:
                copy(self.mode[: len(columns)], state.vector)
                return higher
        return height

    @outline
    def expand(self, state: ExactState, columns: Ints) -> None:
        """Set `change` to the gradient at `mode`, and `root` to the curvature."""
        gram, places, beta = state.surrogate.gram, state.surrogate.working.columns, state.now.beta
        copy(state.vector[: len(columns)], self.mode)
        state.differentiate(columns, self.change, self.root)
        for i, column in enumerate(columns):
            self.change[i] = beta * self.change[i] + gram.products[places[column]]
            for j, other in enumerate(columns):
                entry = gram.entry(places, column, other)
                self.root[i, j] = beta * self.root[i, j] + entry
                self.change[i] -= entry * self.mode[j]
