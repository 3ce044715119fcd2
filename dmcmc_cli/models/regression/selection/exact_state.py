"""A model with its coefficients, under the exact likelihood.

Moves between models are made on a *surrogate*, in which each row's likelihood is replaced by
exp(c η - w η² / 2), so that the coefficients integrate out. This state is the last that passed the
test against the exact likelihood, and only it is ever read.
"""

import math
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.vector import add_scaled, copy, dot, fill, weighted_dot
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.state import Continuous, State
from dmcmc_cli.models.regression.selection.excess import Excess
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.walk import SelectionWalk

_BLOCK = 1024  # rows, which stay in cache


class Slopes(Continuous):
    coefficients: Floats  # by column of the data. Those outside the model mean nothing.
    logs: Floats  # of any hyperparameters


class Accepted(Record):
    count: int = 0  # of columns
    n_in: int = 0  # predictors
    log_excess: float = 0.0
    log_target: float = 0.0
    log_likelihood: float = 0.0


class ExactState(State):
    surrogate: SelectionWalk
    excess: Excess
    accepted: Accepted
    columns: Ints  # the model's working columns
    packed: Array  # its bits
    # Scratch:
    vector: Floats
    # These are left at zero, so that no row's data goes into a checkpoint.
    eta: Floats
    bends: Floats

    @classmethod
    def around(cls, surrogate: SelectionWalk, excess: Excess, logs: Floats, blank: Array) -> Self:
        capacity = len(surrogate.factor.active)
        return cls(
            x=surrogate.x.copy(),
            continuous=Slopes.of(coefficients=np.zeros(len(excess.data)), logs=logs),
            now=surrogate.now,
            surrogate=surrogate,
            excess=excess,
            accepted=Accepted(),
            columns=np.zeros(capacity, np.int64),
            packed=blank.copy(),
            vector=np.zeros(capacity),
            eta=np.zeros(_BLOCK),
            bends=np.zeros(_BLOCK),
        )

    def restore(self) -> None:
        surrogate = self.surrogate
        copy(surrogate.x, self.x)
        surrogate.restore()
        copy(self.x, surrogate.x)
        self.accepted.count = 0
        columns = surrogate.factor.active[: surrogate.factor.fit.count]
        self.load_coefficients(columns)
        self.become(columns, self.log_excess(columns))

    def log_target(self) -> float:
        """Its exponential is a one-draw importance estimate of the model's prior × evidence."""
        return self.accepted.log_target

    def log_likelihood(self) -> float:
        return self.accepted.log_likelihood

    def place(self, column: int) -> int:
        """In the data, of a working column."""
        return self.surrogate.working.columns[column]

    def coefficient(self, column: int) -> float:
        return self.continuous.coefficients[self.place(column)]

    def load_coefficients(self, columns: Ints) -> None:
        for i, column in enumerate(columns):
            self.vector[i] = self.coefficient(column)

    @outline
    def log_excess(self, columns: Ints) -> float:
        """At the coefficients in `vector`."""
        excess, logs, places = self.excess, self.continuous.logs, self.surrogate.working.columns
        total = excess.exact.constant_at(logs)
        total += excess.prior.log_ratio(places, columns, self.vector, logs)
        for start in range(0, len(excess.linear), _BLOCK):
            count = self.predict(columns, start)
            total += excess.of_rows(start, self.eta[:count], logs)
            fill(self.eta[:count], 0.0)
        return total

    def predict(self, columns: Ints, start: int) -> int:
        """Put η in `eta` for a block of rows, and return their number."""
        end = min(start + _BLOCK, len(self.excess.linear))
        for i, column in enumerate(columns):
            add_scaled(self.eta, self.vector[i], self.excess.data[self.place(column)][start:end])
        return end - start

    @outline
    def differentiate(self, columns: Ints, gradient: Floats, curvature: Floats) -> None:
        """The gradient of `log_excess`; and given room, the lower half of its negative Hessian."""
        excess, logs, is_curved = self.excess, self.continuous.logs, len(curvature) > 0
        change = excess.prior.change(logs)
        for i, column in enumerate(columns):
            gradient[i] = 0.0
            for j, other in enumerate(columns):
                entry = change * excess.prior.shape(self.place(column), self.place(other))
                gradient[i] -= entry * self.vector[j]
                if is_curved:
                    curvature[i, j] = entry
        for start in range(0, len(excess.linear), _BLOCK):
            end = start + self.predict(columns, start)
            slopes, bends = self.eta[: end - start], self.bends[: end - start]
            excess.expand(start, slopes, logs, bends)
            for i, column in enumerate(columns):
                gradient[i] += dot(slopes, excess.data[self.place(column)][start:end])
            for i in range(len(columns) * is_curved):
                row = excess.data[self.place(columns[i])][start:end]
                for j in range(i + 1):
                    curvature[i, j] += weighted_dot(
                        row, excess.data[self.place(columns[j])][start:end], bends
                    )
            fill(slopes, 0.0)
            fill(bends, 0.0)

    @outline
    def become(self, columns: Ints, log_excess: float) -> None:
        """Take the surrogate's model, with the coefficients in `vector`."""
        surrogate, accepted = self.surrogate, self.accepted
        for column in self.columns[: accepted.count]:
            self.mark(column, 0)
        for i, column in enumerate(columns):
            self.columns[i] = column
            self.continuous.coefficients[self.place(column)] = self.vector[i]
            self.mark(column, 1)
        accepted.count, accepted.n_in = len(columns), surrogate.sums.n_in
        accepted.log_excess = log_excess
        accepted.log_target = surrogate.log_target() + log_excess
        accepted.log_likelihood = surrogate.log_likelihood() + log_excess
        surrogate.pack(self.packed)

    def mark(self, column: int, bit: int) -> None:
        if column < self.surrogate.n_moves():
            self.x[self.surrogate.working.predictors[column]] = bit


class ExactObserver(Observer):
    capacity: int  # for a model's coefficients and any hyperparameters

    def observe(self, state: ExactState, out: Floats) -> None:
        out[0] = state.accepted.n_in
        for i, log in enumerate(state.continuous.logs):
            out[1 + i] = math.exp(log)

    def add_features(self, state: ExactState, out: Floats, weight: float) -> None:
        means, squares = out[len(state.x) :], out[len(state.x) + len(state.excess.data) :]
        for column in state.columns[: state.accepted.count]:
            if column < state.surrogate.n_moves():
                out[state.surrogate.working.predictors[column]] += weight
            coefficient = state.coefficient(column)
            means[state.place(column)] += weight * coefficient
            squares[state.place(column)] += weight * coefficient * coefficient

    def snapshot(self, state: ExactState, out: Array) -> None:
        """The packed bits; then, given room, the coefficients in the order of the data; and last,
        the logs of any hyperparameters."""
        size = len(state.packed)
        copy(out[:size], state.packed)
        if len(out) > size:
            coefficients, logs = out[size:].view(np.float32), state.continuous.logs
            columns = state.columns[: state.accepted.count]
            for i, log in enumerate(logs):
                coefficients[len(coefficients) - len(logs) + i] = log
            for column in columns:
                rank = 0
                for other in columns:
                    rank += state.place(other) < state.place(column)
                coefficients[rank] = state.coefficient(column)

    def extra_width(self) -> int:
        return 4 * self.capacity


def unpacked(space: Space, snapshots: Array) -> tuple[Ints, Ints, Floats]:
    """The draw, the column and the value of each coefficient."""
    draws, columns = np.nonzero(space.columns_of(space.bits(snapshots)))
    values = np.ascontiguousarray(snapshots[:, len(space.blank_snapshot) :]).view(np.float32)
    ranks = np.arange(len(draws)) - np.searchsorted(draws, draws)
    return draws, columns, values[draws, ranks].astype(float)


def unpacked_logs(snapshots: Array, count: int) -> Floats:
    last = np.ascontiguousarray(snapshots[:, snapshots.shape[1] - 4 * count :])
    return last.view(np.float32).astype(float)
