"""Weighted sums over the models that a search visits."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import Record, Struct

NEGLIGIBLE = -745.0  # a log weight whose exponential is 0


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

    @classmethod
    def empty(cls, n_readings: int, n_features: int) -> Tally:
        reading, means, squares = np.zeros((3, n_readings))
        return cls(Mass(), reading, means, squares, np.zeros(n_features))

    def absorb(self, observer: Any, state: Any) -> None:
        log_target, mass = state.log_target(), self.mass
        if log_target > mass.highest:
            self.rescale(math.exp(mass.highest - log_target))
            mass.highest = log_target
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
