"""The exact answer, by visiting every state with the walk that the samplers use."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled import Record, Struct, kernel
from dmcmc_cli.compiled.snapshots import as_plain
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.diagnostics.estimates import Averages
from dmcmc_cli.errors import InputError
from dmcmc_cli.mcmc.target import Enumeration, Findings, Target
from dmcmc_cli.mcmc.walk import Walk

NEGLIGIBLE = -745.0  # a log weight whose exponential is 0


class Totals(Record):
    highest: float = -math.inf  # log_target, against which weights are measured
    weight: float = 0.0


class Tally(Struct):
    """Weighted running moments (West 1979), rescaled whenever a better state turns up."""

    totals: Totals
    reading: Floats
    means: Floats
    squares: Floats
    feature_sums: Floats
    best: Array

    @classmethod
    def empty(cls, n_readings: int, n_features: int, portrait: Array) -> "Tally":
        reading, means, squares = np.zeros((3, n_readings))
        return cls(Totals(), reading, means, squares, np.zeros(n_features), portrait.copy())

    def absorb(self, walk: Any) -> None:
        log_target, totals = walk.log_target(), self.totals
        if log_target > totals.highest:
            self.rescale(math.exp(totals.highest - log_target))
            totals.highest = log_target
            walk.portray(self.best)
        if log_target - totals.highest > NEGLIGIBLE:
            weight = math.exp(log_target - totals.highest)
            totals.weight += weight
            walk.census(self.feature_sums, weight)
            self.reading[0] = log_target
            walk.observe(self.reading[1:])
            for i in range(len(self.reading)):
                deviation = self.reading[i] - self.means[i]
                self.means[i] += deviation * (weight / totals.weight)
                self.squares[i] += weight * deviation * (self.reading[i] - self.means[i])

    def rescale(self, factor: float) -> None:
        self.totals.weight *= factor
        for i in range(len(self.squares)):
            self.squares[i] *= factor
        for i in range(len(self.feature_sums)):
            self.feature_sums[i] *= factor


@kernel
def _absorb_all(tally: Tally, walk: Walk, states: Array) -> None:
    for row in range(len(states)):
        copy(walk.x, states[row])
        walk.restore()
        tally.absorb(walk)


def is_enumerable(target: Target, most: float) -> bool:
    return target.log_n_states(most) <= math.log(most) + 1e-9


def require_enumerable(target: Target) -> None:
    digits = target.log_n_states(target.most_enumerable) / math.log(2)
    if digits > math.log2(target.most_enumerable) + 1e-9:
        raise InputError(
            f"target: it has at least 2^{digits:.4g} states, and exact lists at most "
            f"2^{math.log2(target.most_enumerable):.0f} of this kind. Use `dmcmc sample`."
        )


def enumerate_target(target: Target) -> Enumeration:
    return target.enumerated() or _visit_every_state(target)


def _visit_every_state(target: Target) -> Enumeration:
    tally = Tally.empty(1 + len(target.observables), target.n_features, target.blank_portrait)
    walk = target.walk(target.dispersed_start(np.random.default_rng(0)))
    if target.plain:
        tally, walk = as_plain(tally), as_plain(walk)
    for states in target.states():
        (_absorb_all.plain if target.plain else _absorb_all)(tally, walk, states)
        target.raise_fault(walk)
    if tally.totals.highest < target.least_possible:
        raise InputError("target: every state has probability 0. Check its zeros and its evidence.")
    log_evidence, mean, variance, features = pooled([tally])
    (aligned,) = target.aligned([walk], [features[None]])
    findings = Findings(Averages.exact(aligned[0]), tally.best[None], np.ones(1))
    return Enumeration(log_evidence, mean, variance, findings, tally.best, tally.totals.highest)


def pooled(tallies: Sequence[Tally]) -> tuple[float, Floats, Floats, Floats]:
    """The log of the total weight, the readings' means and variances, and the features' means."""
    highest = max(tally.totals.highest for tally in tallies)
    for tally in tallies:
        tally.rescale(math.exp(tally.totals.highest - highest))
    total = sum(tally.totals.weight for tally in tallies)
    mean = np.sum([tally.totals.weight * tally.means for tally in tallies], axis=0) / total
    squares = [t.squares + t.totals.weight * (t.means - mean) ** 2 for t in tallies]
    variance = np.maximum(np.sum(squares, axis=0) / total, 0.0)
    features = np.sum([tally.feature_sums for tally in tallies], axis=0) / total
    return highest + math.log(total), mean, variance, features
