"""The Metropolis test of a model that the surrogate proposes, with new coefficients for it.

Coefficients are drawn in whitened form, with the columns that both models share ordered first.
Those keep part of their old values, by a preconditioned Crank–Nicolson (pCN) step, so that where
the surrogate is poor, as near separation, small steps are still accepted.
"""

import math
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled import linear_algebra as la
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import add_scaled
from dmcmc_cli.inference.kernels.kernel import Correction
from dmcmc_cli.models.regression.selection.exact_state import ExactState

# A new chain accepts this many proposals untested, to reach the region where the surrogate holds.
BURN_IN = 12
# Where the surrogate is poor, some steps are much shorter, so that a model can change in its tail.
SHORT_SHARE, SHORT_STEP = 0.4, 0.2


class Tests(Record):
    untested: int  # proposals that are still to be accepted without a test
    made: int = 0
    passed: int = 0
    factorised: int = 0  # rows of `root`
    # Of the present proposal:
    shared: int = 0  # columns
    log_excess: float = 0.0


class CoefficientCorrection(Correction):
    pcn_step: float  # 1 draws the shared coefficients afresh
    short_share: float
    tests: Tests
    # Scratch:
    order: Ints  # of working columns
    places: Ints  # in the data, of the rows of `root`
    centre: Floats
    root: Floats

    @classmethod
    def of(cls, state: ExactState, pcn_step: float, *, is_poor: bool, is_new: bool) -> Self:
        size = len(state.columns)
        scratch = (
            np.zeros(size, np.int64),
            np.zeros(size, np.int64),
            np.zeros(size),
            np.zeros((size, size)),
        )
        return cls(pcn_step, SHORT_SHARE * is_poor, Tests(untested=BURN_IN * is_new), *scratch)

    @outline
    def log_ratio(self, state: ExactState, rng: Variates) -> float:
        tests, count = self.tests, state.surrogate.factor.fit.count
        tests.shared = self.order_old_columns(state)
        kept = 0 if tests.untested else tests.shared
        self.move_shared_coefficients(state, kept, rng)
        self.order_new_columns(state, tests.shared)
        for i in range(kept, count):
            state.vector[i] = rng.normal()
        self.factorise(state, count)
        add_scaled(state.vector, 1.0, self.centre[:count])
        la.solve_transposed(self.root, state.vector[:count])
        tests.log_excess = state.log_excess(self.order[:count])
        tests.made += 1
        if tests.untested and tests.log_excess > -math.inf:
            tests.untested -= 1
            return 0.0
        return state.now.beta * (tests.log_excess - state.accepted.log_excess)

    def accept(self, state: ExactState) -> None:
        self.tests.passed += 1
        state.become(self.order[: state.surrogate.factor.fit.count], self.tests.log_excess)

    @outline
    def reject(self, state: ExactState) -> None:
        walk = state.surrogate
        for column in self.order[self.tests.shared : walk.factor.fit.count]:
            if column < walk.n_moves():
                walk.apply(column)
        for column in state.columns[: state.accepted.count]:
            if column < walk.n_moves() and not walk.is_on(column):
                walk.apply(column)

    @outline
    def move_shared_coefficients(self, state: ExactState, shared: int, rng: Variates) -> None:
        """Put their new whitened values in `vector`."""
        z = state.vector[:shared]
        step = self.pcn_step * (SHORT_STEP if rng.uniform() < self.short_share else 1.0)
        if step < 1.0:
            self.whiten_old_coefficients(state)
        for i in range(shared):
            z[i] = (math.sqrt(1.0 - step**2) * z[i] if step < 1.0 else 0.0) + step * rng.normal()

    def order_old_columns(self, state: ExactState) -> int:
        """Put those that the new model shares first, and return their number."""
        shared, gone = 0, state.accepted.count
        for column in state.columns[: state.accepted.count]:
            if state.surrogate.factor.places[column] >= 0:
                self.order[shared] = column
                shared += 1
            else:
                gone -= 1
                self.order[gone] = column
        return shared

    def order_new_columns(self, state: ExactState, count: int) -> None:
        factor = state.surrogate.factor
        for column in factor.active[: factor.fit.count]:
            if column not in state.columns[: state.accepted.count]:
                self.order[count] = column
                count += 1

    @outline
    def factorise(self, state: ExactState, count: int) -> None:
        """With L Lᵀ the precision of the columns in `order`, set `root` = L, `centre` = L⁻¹ b."""
        gram, columns = state.surrogate.gram, state.surrogate.working.columns
        done = 0  # A model's first columns are seldom changed, and so neither are their rows.
        while (
            done < min(count, self.tests.factorised)
            and self.places[done] == columns[self.order[done]]
        ):
            done += 1
        for i in range(count):
            self.places[i] = columns[self.order[i]]
            self.centre[i] = gram.products[self.places[i]]
            for j in range(i + 1 if i >= done else 0):
                self.root[i, j] = gram.entry(columns, self.order[i], self.order[j])
        la.extend_cholesky(self.root, done, count, 0.0)
        self.tests.factorised = count
        la.solve_lower(self.root, self.centre[:count])

    def whiten_old_coefficients(self, state: ExactState) -> None:
        count = state.accepted.count
        state.load_coefficients(self.order[:count])
        self.factorise(state, count)
        la.multiply_transposed(self.root, state.vector[:count])
        add_scaled(state.vector, -1.0, self.centre[:count])
