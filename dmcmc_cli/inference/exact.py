"""The exact answer, by visiting every state with the walk that the samplers use."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled import Record, Struct, entry_point
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.diagnostics.estimates import Averages
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.model import (
    Enumerable,
    ExactAnswer,
    Model,
    RunsUserCode,
    Solvable,
    first_moves,
)
from dmcmc_cli.inference.observer import Estimates, Observer, aligned
from dmcmc_cli.inference.state import State

NEGLIGIBLE = -745.0  # a log weight whose exponential is 0
TALLY_COST = 50.0


class Mass(Record):
    highest: float = -math.inf  # log_target, against which weights are measured
    weight: float = 0.0


class Tally(Struct):
    """Weighted running moments (West 1979), rescaled whenever a better state turns up."""

    mass: Mass
    reading: Floats
    means: Floats
    squares: Floats
    feature_sums: Floats
    best: Array

    @classmethod
    def empty(cls, n_readings: int, n_features: int, snapshot: Array) -> Tally:
        reading, means, squares = np.zeros((3, n_readings))
        return cls(Mass(), reading, means, squares, np.zeros(n_features), snapshot.copy())

    def absorb(self, observer: Any, state: Any) -> None:
        log_target, mass = state.log_target(), self.mass
        if log_target > mass.highest:
            self.rescale(math.exp(mass.highest - log_target))
            mass.highest = log_target
            observer.snapshot(state, self.best)
        if log_target - mass.highest > NEGLIGIBLE:
            weight = math.exp(log_target - mass.highest)
            mass.weight += weight
            observer.add_features(state, self.feature_sums, weight)
            self.reading[0] = log_target
            observer.observe(state, self.reading[1:])
            for i in range(len(self.reading)):
                deviation = self.reading[i] - self.means[i]
                self.means[i] += deviation * (weight / mass.weight)
                self.squares[i] += weight * deviation * (self.reading[i] - self.means[i])

    def rescale(self, factor: float) -> None:
        self.mass.weight *= factor
        for i in range(len(self.squares)):
            self.squares[i] *= factor
        for i in range(len(self.feature_sums)):
            self.feature_sums[i] *= factor


@entry_point
def _absorb_all(tally: Tally, observer: Observer, state: State, xs: Array) -> None:
    for row in range(len(xs)):
        copy(state.x, xs[row])
        state.restore()
        tally.absorb(observer, state)


def is_quick(model: Model, nanoseconds: float) -> bool:
    """Whether the exact answer has no more than this declared cost."""
    if not isinstance(model, Enumerable):
        return False
    most = min(nanoseconds / _cost_of_a_state(model), model.most_enumerable)
    return most >= 1 and _has_at_most(model, most)


def _cost_of_a_state(model: Model) -> float:
    if isinstance(model, Solvable):
        return model.cost_of_a_state()
    costs = first_moves(model)[1].costs
    return TALLY_COST + costs.restore + costs.features + costs.observe


def _has_at_most(model: Enumerable, most: float) -> bool:
    return model.log_n_states(most) <= math.log(most) + 1e-9


def exact_answer(model: Model) -> ExactAnswer:
    if not isinstance(model, Enumerable):
        raise InputError("target: the states of this kind cannot be listed. Use `dmcmc sample`.")
    if not _has_at_most(model, most := model.most_enumerable):
        raise InputError(
            f"target: it has at least 2^{model.log_n_states(most) / math.log(2):.4g} states, and "
            f"exact lists at most 2^{math.log2(most):.0f} of this kind. Use `dmcmc sample`."
        )
    return model.solve() if isinstance(model, Solvable) else _visit(model, model.states())


def _visit(model: Model, blocks: Iterable[Array]) -> ExactAnswer:
    readings, moves = model.readings, first_moves(model)[1]
    tally = Tally.empty(1 + len(readings.observables), readings.n_features, readings.blank_snapshot)
    state = moves.new_state(model.dispersed_start(np.random.default_rng(0)))
    tally, observer, state = map(moves.backend.adapted, (tally, model.observer(state), state))
    for xs in blocks:
        moves.backend.call(_absorb_all, tally, observer, state, xs)
        if isinstance(model, RunsUserCode):
            model.raise_fault(state)
    if tally.mass.highest < readings.least_possible:
        raise InputError("target: every state has probability 0. Check its zeros and its evidence.")
    log_evidence, mean, variance, features = pooled([tally])
    (sums,), labels = aligned([observer], [features[None]])
    estimates = Estimates(Averages.exact(sums[0]), tally.best[None], np.ones(1), labels=labels)
    return ExactAnswer(log_evidence, mean, variance, estimates, tally.best, tally.mass.highest)


def pooled(tallies: Sequence[Tally]) -> tuple[float, Floats, Floats, Floats]:
    """The log of the total weight, the readings' means and variances, and the features' means."""
    highest = max(tally.mass.highest for tally in tallies)
    for tally in tallies:
        tally.rescale(math.exp(tally.mass.highest - highest))
    total = sum(tally.mass.weight for tally in tallies)
    mean = np.sum([tally.mass.weight * tally.means for tally in tallies], axis=0) / total
    squares = [t.squares + t.mass.weight * (t.means - mean) ** 2 for t in tallies]
    variance = np.maximum(np.sum(squares, axis=0) / total, 0.0)
    features = np.sum([tally.feature_sums for tally in tallies], axis=0) / total
    return highest + math.log(total), mean, variance, features
