"""A model with its coefficients, under the exact likelihood.

Moves between models are made on a *surrogate*, in which each row's likelihood is replaced by
exp(c η - w η² / 2), so that the coefficients integrate out. This state is the last that passed the
test against the exact likelihood, and only it is ever read.
"""

from functools import cache
from typing import Any, Self

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, Struct, outline
from dmcmc_cli.compiled.vector import VectorMath, add_scaled, copy, fill
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.state import Continuous, State
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.walk import SelectionWalk

_BLOCK = 1024  # rows, which stay in cache


@cache
def compiled_family(family: Any) -> Any:
    """A struct with the family's own `cumulant` as a method, and so with itself as `xp`."""
    members = {"cumulant": family.cumulant, "__module__": family.__module__}
    return type(VectorMath)(family.__name__, (VectorMath,), members)()  # type: ignore[misc]


class Excess(Struct):
    """The log of the exact likelihood over the surrogate's."""

    family: Any
    data: Floats
    linear: Floats  # y - c
    curvatures: Floats  # w
    sizes: Floats
    constant: float

    def of_rows(self, start: int, eta: Floats) -> float:
        linear, sizes, curvatures = self.linear[start:], self.sizes[start:], self.curvatures[start:]
        total = 0.0
        for row in range(len(eta)):
            quadratic = (linear[row] + 0.5 * curvatures[row] * eta[row]) * eta[row]
            total += quadratic - sizes[row] * self.family.cumulant(eta[row])
        return total


class Slopes(Continuous):
    coefficients: Floats  # by column of the data. Those outside the model mean nothing.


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
    eta: Floats  # left at zero, so that no row's data goes into a checkpoint

    @classmethod
    def around(cls, surrogate: SelectionWalk, excess: Excess, blank: Array) -> Self:
        capacity = len(surrogate.factor.active)
        return cls(
            x=surrogate.x.copy(),
            continuous=Slopes.of(coefficients=np.zeros(len(excess.data))),
            now=surrogate.now,
            surrogate=surrogate,
            excess=excess,
            accepted=Accepted(),
            columns=np.zeros(capacity, np.int64),
            packed=blank.copy(),
            vector=np.zeros(capacity),
            eta=np.zeros(_BLOCK),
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
        excess, total = self.excess, self.excess.constant
        for start in range(0, len(excess.sizes), _BLOCK):
            end = min(start + _BLOCK, len(excess.sizes))
            eta = self.eta[: end - start]
            for i, column in enumerate(columns):
                add_scaled(eta, self.vector[i], excess.data[self.place(column)][start:end])
            total += excess.of_rows(start, eta)
            fill(eta, 0.0)
        return total

    @outline
    def become(self, columns: Ints, log_excess: float) -> None:
        """Take the surrogate's model, with the coefficients in `vector`."""
        surrogate, accepted = self.surrogate, self.accepted
        for column in self.columns[: accepted.count]:
            self.mark(column, 0)
        for i, column in enumerate(columns):
            self.columns[i], self.continuous.coefficients[self.place(column)] = (
                column,
                self.vector[i],
            )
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
    capacity: int  # of a model, in columns

    def observe(self, state: ExactState, out: Floats) -> None:
        out[0] = state.accepted.n_in

    def add_features(self, state: ExactState, out: Floats, weight: float) -> None:
        means, squares = out[len(state.x) :], out[len(state.x) + len(state.excess.data) :]
        for column in state.columns[: state.accepted.count]:
            if column < state.surrogate.n_moves():
                out[state.surrogate.working.predictors[column]] += weight
            coefficient = state.coefficient(column)
            means[state.place(column)] += weight * coefficient
            squares[state.place(column)] += weight * coefficient * coefficient

    def snapshot(self, state: ExactState, out: Array) -> None:
        """The packed bits; then, given room, the coefficients in the order of the data."""
        size = len(state.packed)
        copy(out[:size], state.packed)
        if len(out) > size:
            coefficients, columns = (
                out[size:].view(np.float32),
                state.columns[: state.accepted.count],
            )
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
