"""Exact logistic selection, by a Metropolis correction of a Gaussian stand-in.

Each row's likelihood is replaced by exp(c η - w η² / 2). Under that stand-in the coefficients
integrate out, and an inner walk moves between models as cheaply as in linear regression. At the
end of each stretch its model is a proposal, together with new coefficients. Any reversible sampler
and the draw below leave the stand-in's posterior in detailed balance, so the proposal is accepted
with the ratio of (exact likelihood / stand-in), new over old. Only accepted states are reported.

Coefficients are drawn in whitened form, with the columns that both models share ordered first.
Those keep part of their old values (a Crank–Nicolson step), so that where the stand-in is poor, as
near separation, small steps are still accepted. Such a step pulls toward the stand-in, which would
trap a chain in a tail that it underrates; so some steps are a plain random walk.
"""

import math

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, Struct, outline
from dmcmc_cli.compiled import linear_algebra as la
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import add_scaled, copy, dot, fill, softplus
from dmcmc_cli.mcmc.walk import Walk
from dmcmc_cli.targets.regression.walk import SelectionWalk

# A new chain accepts this many proposals untested, to reach the region where the stand-in holds.
GRACE = 12
WANDERING_SHARE = 0.25
_BLOCK = 1024


class Outcomes(Struct):
    trials: Floats
    linear: Floats  # successes - c
    constant: float  # the log binomial coefficients


class Held(Record):
    """The last accepted state."""

    count: int = 0  # of columns
    size: int = 0
    log_correction: float = 0.0
    log_target: float = 0.0
    log_likelihood: float = 0.0
    tests: int = 0
    passes: int = 0


class CorrectedWalk(Walk):
    """`x` is the accepted model. `latent` is each column's coefficient, then the grace left."""

    inner: SelectionWalk
    outcomes: Outcomes
    novelty: float  # the share of the shared coefficients' variance that is drawn afresh
    held: Held
    held_columns: Ints  # working columns
    held_portrait: Array
    # Scratch:
    order: Ints
    vector: Floats
    centre: Floats
    root: Floats
    eta: Floats

    def n_moves(self) -> int:
        return self.inner.n_moves()

    def is_on(self, bit: int) -> bool:
        return self.inner.is_on(bit)

    def log_ratio(self, move: int) -> float:
        return self.inner.log_ratio(move)

    def log_ratios(self, out: Floats) -> None:
        self.inner.log_ratios(out)

    def log_ratios_after(self, first: int, out: Floats) -> None:
        self.inner.log_ratios_after(first, out)

    def apply(self, move: int) -> int:
        return self.inner.apply(move)

    def restore(self) -> None:
        inner = self.inner
        copy(inner.x, self.x)
        inner.restore()
        copy(self.x, inner.x)
        count = inner.factor.fit.count
        copy(self.order[:count], inner.factor.active)
        self.load_coefficients(count)
        self.hold(count, _log_correction(self, count))

    def refresh(self, rng: Variates) -> bool:
        _test_proposal(self, rng)
        if self.inner.leap(rng):
            _test_proposal(self, rng)
        self.inner.invite_guests(rng)
        return True

    def place(self, column: int) -> int:
        """In the data, of a working column."""
        return self.inner.seating.columns[column]

    def load_coefficients(self, count: int) -> None:
        for i in range(count):
            self.vector[i] = self.latent[self.place(self.order[i])]

    def hold(self, count: int, log_correction: float) -> None:
        """Take the inner walk's model, with the coefficients in `vector`, as the accepted state."""
        inner, held = self.inner, self.held
        for i in range(count):
            self.held_columns[i] = column = self.order[i]
            self.latent[self.place(column)] = self.vector[i]
            self.mark(column, 1)
        held.count, held.size, held.log_correction = count, inner.totals.size, log_correction
        held.log_target = inner.log_target() + log_correction
        held.log_likelihood = inner.log_likelihood() + log_correction
        inner.portray(self.held_portrait)

    def mark(self, column: int, bit: int) -> None:
        if column < self.n_moves():
            self.x[self.inner.seating.predictors[column]] = bit

    def was_held(self, column: int) -> bool:
        return column in self.held_columns[: self.held.count]

    def log_target(self) -> float:
        """Its exponential is a one-draw importance estimate of the model's prior × evidence."""
        return self.held.log_target

    def log_likelihood(self) -> float:
        return self.held.log_likelihood

    def observe(self, out: Floats) -> None:
        out[0] = self.held.size

    def census(self, out: Floats, weight: float) -> None:
        means, squares = out[len(self.x) :], out[len(self.x) + len(self.latent) - 1 :]
        for column in self.held_columns[: self.held.count]:
            if column < self.n_moves():
                out[self.inner.seating.predictors[column]] += weight
            coefficient = self.latent[self.place(column)]
            means[self.place(column)] += weight * coefficient
            squares[self.place(column)] += weight * coefficient * coefficient

    def portray(self, out: Array) -> None:
        """The packed bits; then, given room, the coefficients in the order of the data."""
        size = len(self.held_portrait)
        copy(out[:size], self.held_portrait)
        if len(out) > size:
            coefficients = out[size:].view(np.float32)
            columns = self.held_columns[: self.held.count]
            for column in columns:
                rank = 0
                for other in columns:
                    rank += self.place(other) < self.place(column)
                coefficients[rank] = self.latent[self.place(column)]


@outline
def _test_proposal(walk: CorrectedWalk, rng: Variates) -> None:
    held, count = walk.held, walk.inner.factor.fit.count
    shared = _order_held_columns(walk)
    in_grace = walk.latent[-1] > 0.0
    log_ratio = _move_shared_coefficients(walk, 0 if in_grace else shared, rng)
    _order_new_columns(walk, shared)
    for i in range(0 if in_grace else shared, count):
        walk.vector[i] = rng.normal()
    _factorise(walk, count)
    add_scaled(walk.vector, 1.0, walk.centre[:count])
    la.solve_transposed(walk.root, walk.vector[:count])

    log_correction = _log_correction(walk, count)
    log_ratio += walk.now.beta * (log_correction - held.log_correction)
    held.tests += 1
    if in_grace or rng.accepts(log_ratio):
        walk.latent[-1] = max(walk.latent[-1] - 1.0, 0.0)
        held.passes += 1
        for column in walk.held_columns[: held.count]:
            walk.mark(column, 0)
        walk.hold(count, log_correction)
    else:
        _go_back(walk, shared, count)


@outline
def _move_shared_coefficients(walk: CorrectedWalk, shared: int, rng: Variates) -> float:
    """Put their new whitened values in `vector`, and return the move's own log ratio."""
    z, wanders = walk.vector[:shared], rng.uniform() < WANDERING_SHARE
    if wanders or walk.novelty < 1.0:
        _whiten_held_coefficients(walk)
    if not wanders:
        for i in range(shared):
            kept = math.sqrt(1.0 - walk.novelty) * z[i] if walk.novelty < 1.0 else 0.0
            z[i] = kept + math.sqrt(walk.novelty) * rng.normal()
        return 0.0
    before, size = dot(z, z), 0.2 ** rng.uniform() * 3.0 / math.sqrt(shared + 1.0)
    for i in range(shared):
        z[i] += size * rng.normal()
    return 0.5 * (before - dot(z, z))


@outline
def _order_held_columns(walk: CorrectedWalk) -> int:
    """Put those that the new model shares first, and return their number."""
    shared, gone = 0, walk.held.count
    for column in walk.held_columns[: walk.held.count]:
        if walk.inner.factor.seats[column] >= 0:
            walk.order[shared] = column
            shared += 1
        else:
            gone -= 1
            walk.order[gone] = column
    return shared


@outline
def _order_new_columns(walk: CorrectedWalk, count: int) -> None:
    for column in walk.inner.factor.active[: walk.inner.factor.fit.count]:
        if not walk.was_held(column):
            walk.order[count] = column
            count += 1


@outline
def _factorise(walk: CorrectedWalk, count: int) -> None:
    """Set `root` to L, where L Lᵀ is the precision of the columns in `order`; `centre` to L⁻¹ b."""
    gram, columns = walk.inner.gram, walk.inner.seating.columns
    for i in range(count):
        walk.centre[i] = gram.products[columns[walk.order[i]]]
        for j in range(i + 1):
            walk.root[i, j] = gram.entry(columns, walk.order[i], walk.order[j])
    la.cholesky(walk.root, count, 0.0)
    la.solve_lower(walk.root, walk.centre[:count])


@outline
def _whiten_held_coefficients(walk: CorrectedWalk) -> None:
    count = walk.held.count
    walk.load_coefficients(count)
    _factorise(walk, count)
    la.multiply_transposed(walk.root, walk.vector[:count])
    add_scaled(walk.vector, -1.0, walk.centre[:count])


@outline
def _go_back(walk: CorrectedWalk, shared: int, count: int) -> None:
    inner = walk.inner
    for column in walk.order[shared:count]:
        if column < inner.n_moves():
            inner.apply(column)
    for column in walk.held_columns[: walk.held.count]:
        if column < inner.n_moves() and not inner.is_on(column):
            inner.apply(column)


@outline
def _log_correction(walk: CorrectedWalk, count: int) -> float:
    """log(exact / stand-in) at the coefficients in `vector`, a cached block of rows at a time."""
    gram, outcomes, total = walk.inner.gram, walk.outcomes, walk.outcomes.constant
    for start in range(0, len(outcomes.trials), _BLOCK):
        end = min(start + _BLOCK, len(outcomes.trials))
        eta = walk.eta[: end - start]
        fill(eta, 0.0)
        for i in range(count):
            add_scaled(eta, walk.vector[i], gram.data[walk.place(walk.order[i])][start:end])
        linear, trials = outcomes.linear[start:end], outcomes.trials[start:end]
        weights = gram.row_weights[start:end]
        for row in range(len(eta)):
            value = eta[row]
            quadratic = (linear[row] + 0.5 * weights[row] * value) * value
            total += quadratic - trials[row] * softplus(value)
    return total


def corrected_walk(
    inner: SelectionWalk, outcomes: Outcomes, novelty: float, portrait: Array
) -> CorrectedWalk:
    capacity = len(inner.factor.active)
    return CorrectedWalk(
        x=inner.x.copy(),
        latent=np.append(np.zeros(len(inner.gram.diagonal)), GRACE),
        now=inner.now,
        inner=inner,
        outcomes=outcomes,
        novelty=novelty,
        held=Held(),
        held_columns=np.zeros(capacity, np.int64),
        held_portrait=portrait.copy(),
        order=np.zeros(capacity, np.int64),
        vector=np.zeros(capacity),
        centre=np.zeros(capacity),
        root=np.zeros((capacity, capacity)),
        eta=np.zeros(_BLOCK),
    )
