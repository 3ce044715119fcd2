"""Quadrature over one or two hyperparameters, given which a posterior is log-concave.

Their logs are put on a lattice, about one posterior sd apart, where the trapezoid rule is exact to
many digits. It covers every point that is not far below the highest, whatever the shape: a plateau
that the data cannot rule out, or a second peak.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.natural import fit_natural, laplace, laplace_with_evidence
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import has_halted
from dmcmc_cli.inference.variational.settings import ViSettings

WIDEST = 0.5  # spacing, which follows a flank as steep as exp(-e^(2h))
MOST_BEND = 1.6  # the second difference at a peak, which is the square of the spacing in sds
DEPTH = 12.0  # nats below the highest point
SCANNED = np.arange(1, 5)  # prior sds from a peak, at which to look for another
MOST_STEPS = 200
_ROUGH = ViSettings.model_construct(tolerance=0.01)

# From a posterior and any fit to start at, to a fit and its estimate of the log evidence.
Fitter = Callable[[Posterior, Gaussian | None], tuple[Gaussian, float]]


class Node(NamedTuple):
    logs: tuple[float, ...]  # of the hyperparameters
    q: Gaussian
    log_prior: float
    height: float  # the log prior plus the log evidence


class Profile:
    """The posterior of the hyperparameters. Each fit starts from the nearest that is known."""

    def __init__(self, posterior: Posterior, fit: Fitter) -> None:
        self.posterior, self.fit, self.priors = posterior, fit, posterior.hyperparameters
        self.nodes: dict[tuple[float, ...], Node] = {}
        self.middle = np.log([prior.median for prior in self.priors])

    def at(self, place: Floats) -> Node:
        if (logs := tuple(place.round(10).tolist())) not in self.nodes:
            near = min(self.nodes.values(), key=lambda n: math.dist(n.logs, logs), default=None)
            q, evidence = self.fit(self.posterior.given(logs), near.q if near else None)
            log_prior = sum(prior.log_density(h) for prior, h in zip(self.priors, logs))
            self.nodes[logs] = Node(logs, q, log_prior, log_prior + evidence)
        return self.nodes[logs]

    def height(self, place: Floats) -> float:
        is_inside = all(prior.allows(h) for prior, h in zip(self.priors, place))
        return self.at(place).height if is_inside else -math.inf

    def peak(self, place: Floats) -> tuple[Floats, Floats]:
        """The nearest, and the spacing that suits it. Each axis is climbed, and then zoomed in."""
        spacing = np.full(len(place), WIDEST)
        for _ in range(MOST_STEPS):
            before = np.append(place, spacing)
            for axis, step in enumerate(np.diag(spacing)):
                below, here, above = (self.height(place + sign * step) for sign in (-1, 0, 1))
                if max(below, above) > here:
                    place = self._climbed(place, step if above > below else -step)
                elif MOST_BEND < (bend := 2 * here - below - above) < math.inf:
                    place = place + step * (above - below) / (2 * bend)
                    spacing[axis] /= np.clip(math.sqrt(bend), 1.25, 8.0)
            if np.array_equal(before, np.append(place, spacing)) or has_halted():
                break
        return place, spacing

    def _climbed(self, place: Floats, step: Floats) -> Floats:
        while self.height(place + step) > self.height(place):
            place, step = place + step, 2 * step
        return place

    def other_peaks(self, peak: Floats) -> list[tuple[Floats, Floats]]:
        """Along each axis, wherever the profile has turned up again."""
        starts, steps = [], np.diag([prior.log_sd for prior in self.priors])
        for step in (*steps, *-steps):
            heights = np.array([self.height(peak + k * step) for k in (0, *SCANNED)])
            is_top = (heights[1:] > heights[:-1]) & (heights[1:] >= np.append(heights[2:], -np.inf))
            starts += [peak + k * step for k in SCANNED[is_top]]
        return [self.peak(start) for start in starts]


class Grid(NamedTuple):
    nodes: list[Node]
    spacing: Floats

    def log_masses(self, evidences: Sequence[float]) -> Floats:
        """Each node's part in the whole evidence, from the evidence given its hyperparameters."""
        return (
            np.add(evidences, [node.log_prior for node in self.nodes]) + np.log(self.spacing).sum()
        )


def best_node(posterior: Posterior) -> tuple[Node, Floats]:
    """A quick Laplace fit near a peak of any hyperparameters, and the spacing that suits it."""
    if not posterior.hyperparameters:
        return Node((), laplace(posterior), 0.0, math.nan), np.zeros(0)
    profile = Profile(posterior, laplace_with_evidence)
    place, spacing = profile.peak(profile.middle)
    return profile.at(place), spacing


def grid_over(posterior: Posterior) -> Grid:
    profile = Profile(posterior, _by_elbo)
    peaks = [first := profile.peak(profile.middle), *profile.other_peaks(first[0])]
    origin = max((place for place, _ in peaks), key=profile.height)
    floor = profile.height(origin) - DEPTH
    peaks = [peak for peak in peaks if profile.height(peak[0]) > floor]
    spacing = np.min([own for _, own in peaks], axis=0)
    waiting = [tuple(np.round((place - origin) / spacing)) for place, _ in peaks]
    steps, kept = np.eye(len(origin)), dict[tuple[float, ...], Node]()
    while waiting and not (kept and has_halted()):
        index = waiting.pop()
        if index not in kept and profile.height(origin + spacing * index) > floor:
            kept[index] = profile.at(origin + spacing * index)
            waiting += [tuple(index + step) for step in (*steps, *-steps)]
    return Grid([kept[index] for index in sorted(kept)], spacing)


def _by_elbo(posterior: Posterior, start: Gaussian | None) -> tuple[Gaussian, float]:
    fit = fit_natural(posterior, _ROUGH, start)
    return fit.q, fit.trace[-1]
