"""Weighted draws, and what they say of the posterior, with standard errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.diagnostics.pareto import pareto_k
from dmcmc_cli.inference.variational.proposal import Proposal

MOST_MCSE, MOST_K = 0.1, 0.7
CLOSE_EFFICIENCY, CLOSE_DOF = 0.8, 8


class Spread(NamedTuple):
    """Of each coefficient."""

    mean: Floats
    sd: Floats
    mcse: Floats  # of the mean
    sd_mcse: Floats

    @property
    def roughness(self) -> float:
        """The largest error of a mean or an sd, as a share of that sd."""
        return float(np.max(np.maximum(self.mcse, self.sd_mcse) / np.maximum(self.sd, 1e-300)))


@dataclass
class Sample:
    """Rows 2i and 2i + 1 began as mirror images, so only such pairs are independent."""

    points: Floats
    log_weights: Floats
    proposal: Proposal
    is_as_drawn: bool = True  # If not, the proposal's frame only gives the points' rough scale.

    @cached_property
    def log_evidence(self) -> float:
        top = self.log_weights.max()
        return float(top + np.log(np.exp(self.log_weights - top).mean()))

    @cached_property
    def weights(self) -> Floats:
        return np.exp(self.log_weights - self.log_evidence) / len(self.log_weights)

    @cached_property
    def mcse(self) -> float:
        """Of the log evidence."""
        return float(error_of_sum(self.weights))

    @property
    def ess(self) -> float:
        return float(1 / (self.weights @ self.weights))

    @property
    def efficiency(self) -> float:
        return self.ess / len(self.weights)

    @cached_property
    def pareto_k(self) -> float:
        return pareto_k(self.log_weights)

    @property
    def is_sound(self) -> bool:
        return self.pareto_k <= MOST_K and self.mcse <= MOST_MCSE

    @property
    def is_close(self) -> bool:
        """Nearly equal weights share their error with the proposal's own estimates, whose right
        values are known."""
        is_t = self.proposal.stages == 0 and not self.proposal.has_spokes
        return self.is_as_drawn and is_t and self.efficiency > CLOSE_EFFICIENCY

    def spread(self, in_units: Callable[[Floats], Floats]) -> Spread:
        """After a linear map of the points."""
        frame, dof, weights = self.proposal.frame, self.proposal.dof, self.weights[:, None]
        centre, scale = in_units(frame.mean), lengths(in_units(frame.root.T))
        z = (in_units(self.points) - centre) / scale
        mean = self.weights @ z
        variance = self.weights @ (squares := (z - mean) ** 2)
        terms = weights * (squares - variance)
        if self.is_close and dof > CLOSE_DOF:
            terms -= (known := (z * z - dof / (dof - 2)) / len(z))
            variance = variance - known.sum(axis=0)
        sd, errors = np.sqrt(variance), error_of_sum(weights * (z - mean))
        sd_errors = error_of_sum(terms) / np.maximum(2 * sd, 1e-300)
        return Spread(centre + scale * mean, scale * sd, scale * errors, scale * sd_errors)

    def joined(self, more: Sample) -> Sample:
        points = np.concatenate([self.points, more.points])
        return Sample(points, np.append(self.log_weights, more.log_weights), self.proposal)

    def resampled(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws of equal weight, by systematic resampling."""
        marks = (rng.permutation(count) + rng.random()) / count
        return self.points[np.searchsorted(np.cumsum(self.weights)[:-1], marks)]


def error_of_sum(terms: Floats) -> Floats:
    pairs = terms[::2] + terms[1::2]
    return pairs.std(axis=0, ddof=1) * math.sqrt(len(pairs))


def lengths(columns: Floats) -> Floats:
    """Whose squares may be out of range."""
    return np.hypot.reduce(columns, axis=0, initial=0.0)
