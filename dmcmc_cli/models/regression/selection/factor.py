"""A least-squares fit that columns enter and leave, with what each other column would add.

With Gram matrix G, cross products b and active set A, it holds H = G_AA⁻¹ and the coefficients
H b_A. For every inactive column it holds the residual variance d and the residual covariance r
with the response, so that adding the column explains r² / d more. As in the SWEEP operator, an
active column has d = -H_jj and r = its coefficient: the same formula then scores its removal.
A change costs one pass over the active columns' rows of G.

Among nearly collinear columns, such as those of a spectrum, each update multiplies the rounding
errors of the last. Such a fit is *shaky*, and is made afresh by Cholesky after every change.
"""

import math

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Record, Struct, outline
from dmcmc_cli.compiled.linear_algebra import (
    cholesky,
    invert_from_root,
    solve_lower,
    solve_transposed,
)
from dmcmc_cli.compiled.vector import add_scaled, copy, dot, fill, unsigned
from dmcmc_cli.models.regression.g_prior import SINGULAR

OUT = -1
SHAKY = 1e4  # a variance inflation factor
MOST_DRIFT = 1e-7  # between two ways to a pivot, as a share of it
BLOCK = 64  # columns that are whitened at a time


class Fit(Record):
    count: int = 0
    explained: float = 0.0  # bᵀ H b
    log_det: float = 0.0  # of G_AA
    is_shaky: bool = False
    is_spoilt: bool = False  # whether it must be made afresh


class Factor(Struct):
    fit: Fit
    active: Ints  # columns, by place
    places: Ints  # by column; OUT if it is inactive
    rows: Floats  # of G, by place
    inverse: Floats
    coefficients: Floats
    variances: Floats  # d
    covariances: Floats  # r
    # Scratch:
    lever: Floats
    residual: Floats
    whitened: Floats
    block: Floats
    block_vector: Floats
    block_columns: Ints

    @classmethod
    def empty(cls, width: int, capacity: int, largest_group: int) -> Factor:
        return cls(
            fit=Fit(),
            active=np.zeros(capacity, np.int64),
            places=np.full(width, OUT),
            rows=np.zeros((capacity, width)),
            inverse=np.zeros((capacity, capacity)),
            coefficients=np.zeros(capacity),
            variances=np.ones(width),
            covariances=np.zeros(width),
            lever=np.zeros(capacity),
            residual=np.zeros(width),
            whitened=np.zeros((capacity, BLOCK)),
            block=np.zeros((largest_group, largest_group)),
            block_vector=np.zeros(largest_group),
            block_columns=np.zeros(largest_group, np.int64),
        )

    def clear(self) -> None:
        """The caller then sets each column's variance and covariance."""
        self.fit.count, self.fit.explained, self.fit.log_det = 0, 0.0, 0.0
        self.fit.is_shaky = self.fit.is_spoilt = False
        fill(self.places, OUT)

    def toggle(self, column: int) -> None:
        """Before a column enters, the caller writes its row of G at the first free place."""
        place, k = self.places[column], self.fit.count
        pivot, rho = self.variances[column], self.covariances[column]
        if place == OUT:
            self.regress(column)
            copy(self.residual, self.rows[k])
        else:
            for a in range(k):
                self.lever[a] = -self.inverse[place, a]
            fill(self.residual, 0.0)
        _pivot(self, pivot, rho)
        if place == OUT:
            self.fit.is_spoilt |= abs(self.residual[column] - pivot) > MOST_DRIFT * pivot
            self.append(column, pivot, rho)
        else:
            self.remove(column, place)
            self.variances[column], self.covariances[column] = -1.0 / pivot, -rho / pivot
        was_shaky = self.fit.is_shaky
        self.score_removals()
        self.fit.is_spoilt |= was_shaky | self.fit.is_shaky
        self.fit.explained += rho * rho / pivot
        self.fit.log_det += math.log(abs(pivot))

    def score_removals(self) -> None:
        is_shaky = False
        for a in range(self.fit.count):
            own = unsigned(self.active[a])
            self.variances[own], self.covariances[own] = -self.inverse[a, a], self.coefficients[a]
            is_shaky |= self.inverse[a, a] * self.rows[a, own] > SHAKY
        self.fit.is_shaky = is_shaky

    @outline
    def make_afresh(self) -> None:
        """The caller first sets every column's variance and covariance, as for an empty fit."""
        k, root, response = self.fit.count, self.inverse, self.coefficients[: self.fit.count]
        self.fit.log_det, ridge = -math.inf, 0.0
        while self.fit.log_det == -math.inf and ridge < 1.0:
            for a in range(k):
                for b in range(a):
                    root[a, b] = self.rows[a, unsigned(self.active[b])]
                root[a, a] = self.variances[self.active[a]] * (1.0 + ridge)
                response[a] = self.covariances[self.active[a]]
            self.fit.log_det, ridge = cholesky(root, k, 0.0), 100.0 * ridge + 1e-14
        solve_lower(root, response)
        self.fit.explained, self.fit.is_spoilt = dot(response, response), False
        for first in range(0, len(self.variances), BLOCK):
            _condition_block(self, first, min(BLOCK, len(self.variances) - first))
        solve_transposed(root, response)
        invert_from_root(root, k)
        self.score_removals()

    @outline
    def regress(self, column: int) -> None:
        """Set `lever` to an inactive column's coefficients on the active ones."""
        k, lever = self.fit.count, self.lever
        fill(lever[:k], 0.0)
        for a in range(k):
            entry, row = self.rows[a, unsigned(column)], self.inverse[a]
            for b in range(k):
                lever[b] += entry * row[b]

    def append(self, column: int, pivot: float, rho: float) -> None:
        k = self.fit.count
        for a in range(k):
            self.inverse[a, k] = self.inverse[k, a] = -self.lever[a] / pivot
        self.inverse[k, k], self.coefficients[k] = 1.0 / pivot, rho / pivot
        self.active[k], self.places[column] = column, k
        self.fit.count = k + 1

    def remove(self, column: int, place: int) -> None:
        """The last column takes the empty place."""
        last = self.fit.count = self.fit.count - 1
        if place != last:
            copy(self.rows[place], self.rows[last])
            for a in range(last):
                self.inverse[a, place] = self.inverse[place, a] = self.inverse[last, a]
            self.inverse[place, place] = self.inverse[last, last]
            self.coefficients[place] = self.coefficients[last]
            self.active[place] = self.active[last]
            self.places[self.active[place]] = place
        self.places[column] = OUT

    @outline
    def rescore(self, count: int) -> None:
        """Condition the first `count` columns on the active ones, after their rows changed."""
        k, u = self.fit.count, self.residual[:count]
        variances, covariances = self.variances, self.covariances
        for a in range(k):
            fill(u, 0.0)
            for b in range(a):
                entry, other = 2.0 * self.inverse[a, b], self.rows[b]
                for j in range(count):
                    u[j] += entry * other[j]
            row, entry, coefficient = self.rows[a], self.inverse[a, a], self.coefficients[a]
            for j in range(count):
                variances[j] -= row[j] * (u[j] + entry * row[j])
                covariances[j] -= row[j] * coefficient
        self.score_removals()
        self.fit.is_spoilt |= self.fit.is_shaky

    def score_group(self, columns: Ints) -> tuple[float, float]:
        """What toggling several columns would explain, and add to `log_det` (-inf if singular).

        For inactive columns, the caller first sets `block` to their part of G.
        """
        size, entering = len(columns), self.places[columns[0]] == OUT
        for i in range(size):
            self.block_vector[i] = self.covariances[columns[i]]
            if entering:
                floor = SINGULAR * self.block[i, i]
                self.regress(columns[i])
                for j in range(i + 1):
                    for a in range(self.fit.count):
                        self.block[i, j] -= self.lever[a] * self.rows[a, columns[j]]
                if self.block[i, i] <= floor:
                    return 0.0, -math.inf
            else:
                for j in range(i + 1):
                    self.block[i, j] = self.inverse[
                        self.places[columns[i]], self.places[columns[j]]
                    ]
        log_det, vector = cholesky(self.block, size, SINGULAR * entering), self.block_vector[:size]
        solve_lower(self.block, vector)
        return dot(vector, vector) * (1.0 if entering else -1.0), log_det


@outline
def _pivot(factor: Factor, pivot: float, rho: float) -> None:
    """The rank-one update of everything, given `lever` and the start of `residual`."""
    k, lever, u, scale = factor.fit.count, factor.lever, factor.residual, 1.0 / pivot
    for a in range(0, k - 3, 4):  # Four rows a pass, so that `u` is stored a quarter as often.
        r0, r1, r2, r3 = factor.rows[a], factor.rows[a + 1], factor.rows[a + 2], factor.rows[a + 3]
        c0, c1, c2, c3 = lever[a], lever[a + 1], lever[a + 2], lever[a + 3]
        for j in range(len(u)):
            u[j] -= c0 * r0[j] + c1 * r1[j] + c2 * r2[j] + c3 * r3[j]
    for a in range(k - k % 4, k):
        add_scaled(u, -lever[a], factor.rows[a])
    variances, covariances = factor.variances, factor.covariances
    for j in range(len(u)):
        variances[j] -= scale * u[j] * u[j]
        covariances[j] -= scale * rho * u[j]
    for a in range(k):
        weight, row = scale * lever[a], factor.inverse[a]
        factor.coefficients[a] -= weight * rho
        for b in range(k):
            row[b] += weight * lever[b]


@outline
def _condition_block(factor: Factor, first: int, count: int) -> None:
    """While `inverse` holds the Cholesky factor L, and `coefficients` L⁻¹ b."""
    root, end = factor.inverse, first + count
    variances, covariances = factor.variances[first:end], factor.covariances[first:end]
    for a in range(factor.fit.count):
        own = factor.whitened[a][:count]
        copy(own, factor.rows[a][first:end])
        for b in range(a):
            add_scaled(own, -root[a, b], factor.whitened[b][:count])
        scale, response = 1.0 / root[a, a], factor.coefficients[a]
        for j in range(count):
            own[j] *= scale
            variances[j] -= own[j] * own[j]
            covariances[j] -= own[j] * response
