"""The evidence and the true posterior's moments, by importance sampling from the fit.

Pilot batches improve the proposal until its weights are sound: first by refitting it to the
weighted draws, then by annealing from it in ever more stages. The estimates use fresh draws only.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.diagnostics.pareto import pareto_k
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import Stage
from dmcmc_cli.inference.variational.proposal import Proposal

WANTED_MCSE, MOST_MCSE, MOST_K = 0.01, 0.1, 0.7
BUDGET = 20e9  # nanoseconds of declared cost
MOST_STAGES = 1024
MOST_NUMBERS = 2**24  # in the points that are kept

# Draws. The fewest are as many as a moment's work gives, within a range; a pilot batch is smaller,
# and takes at most a share of the budget.
MOMENT, LEAST_DRAWS, USUAL_DRAWS, MOST_DRAWS = 1e8, 1000, 20_000, 10**6
LEAST_PILOT, MOST_PILOT, PILOT_SHARE = 100, 4000, 1 / 8
FEWEST_DRAWS = 200  # whatever they cost
FEWEST_ANNEALED = 400  # A longer annealing that leaves room for fewer is not worth its cost.
# Beyond what the evidence needs, up to so many times as many are drawn while they take this share.
SPARE_FACTOR, SPARE_SHARE = 4, 1 / 40
MOST_GROWTH, MOST_AT_ONCE, OVERSHOOT = 4, 10**5, 1.05  # of one more batch

# A pilot's k must be well within the limit, since a longer run sees more of the tail. The fit
# itself serves if its efficiency is good, and an improved proposal if it is fair.
GOOD_K, GOOD_EFFICIENCY, FAIR_EFFICIENCY = 0.5, 0.7, 0.3
MOST_PILOTS, MOST_REFITS, MOST_RETRIES = 8, 2, 3
# In effective draws a dimension: the fewest to refit by, and those that are half trusted.
REFIT_ESS, HALF_TRUST_ESS = 5, 20
FIRST_STAGES, STAGE_GROWTH = 4, 3
# The t's degrees of freedom. In many dimensions even slightly heavy tails put most draws at the
# wrong radius, so they grow with the dimension.
HEAVIEST_DOF, USUAL_DOF, DOF_A_DIMENSION = 3.0, 6.0, 4.0


@dataclass
class Sample:
    points: Floats
    log_weights: Floats
    proposal: Proposal

    @cached_property
    def log_evidence(self) -> float:
        top = self.log_weights.max()
        return float(top + np.log(np.exp(self.log_weights - top).mean()))

    @cached_property
    def weights(self) -> Floats:
        return np.exp(self.log_weights - self.log_evidence) / len(self.log_weights)

    @cached_property
    def mcse(self) -> float:
        """Of the log evidence. Mirror images are not independent, but their pairs are."""
        pairs = self.weights.reshape(-1, 2).sum(axis=1)
        return float(pairs.std(ddof=1) * math.sqrt(len(pairs)))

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

    def resampled(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws of equal weight, by systematic resampling."""
        marks = (rng.permutation(count) + rng.random()) / count
        return self.points[np.searchsorted(np.cumsum(self.weights)[:-1], marks)]


def importance_sample(
    posterior: Posterior, q: Gaussian, rng: np.random.Generator, least_draws: int | None = None
) -> Sample:
    d = len(q.mean)
    if d == 0:  # There is nothing to integrate.
        return Sample(np.zeros((4, 0)), posterior.log_joint(np.zeros((4, 0))), Proposal(q, 1.0))
    proposal = Proposal(q, dof=max(USUAL_DOF, DOF_A_DIMENSION * d))
    least = least_draws or int(np.clip(MOMENT / posterior.cost, LEAST_DRAWS, USUAL_DRAWS))
    sample = _drawn(posterior, proposal, min(least, MOST_PILOT), rng)
    if sample.efficiency < GOOD_EFFICIENCY or sample.pareto_k > GOOD_K:
        proposal = _improved(posterior, sample, rng)
        sample = _drawn(posterior, proposal, min(least, _affordable(posterior, proposal)), rng)
    for _ in range(MOST_RETRIES):
        sample = _extended(posterior, sample, least, rng)
        if sample.pareto_k <= MOST_K or _affordable(posterior, _hotter(proposal)) < FEWEST_ANNEALED:
            break
        proposal = _hotter(_refitted(posterior, sample))
        sample = _drawn(posterior, proposal, min(least, _affordable(posterior, proposal)), rng)
    return sample


def _drawn(
    posterior: Posterior,
    proposal: Proposal,
    count: int,
    rng: np.random.Generator,
    tune: bool = False,
) -> Sample:
    return Sample(*proposal.draw(posterior, count, rng, tune=tune), proposal)


def _affordable(posterior: Posterior, proposal: Proposal) -> int:
    calls = (proposal.stages + 1) * (2 if proposal.stages and posterior.has_gradients else 1)
    in_time, in_memory = BUDGET / (posterior.cost * calls), MOST_NUMBERS / len(proposal.frame.mean)
    return max(FEWEST_DRAWS, int(min(in_time, in_memory, MOST_DRAWS)))


def _hotter(proposal: Proposal) -> Proposal:
    return replace(
        proposal, stages=min(max(FIRST_STAGES, STAGE_GROWTH * proposal.stages), MOST_STAGES)
    )


def _improved(posterior: Posterior, sample: Sample, rng: np.random.Generator) -> Proposal:
    proposal = sample.proposal
    for attempt in range(MOST_PILOTS):
        proposal = _refitted(posterior, sample)
        can_refit = attempt < MOST_REFITS and sample.ess > REFIT_ESS * len(proposal.frame.mean)
        if not can_refit:
            if _affordable(posterior, _hotter(proposal)) < FEWEST_ANNEALED:
                break
            proposal = _hotter(proposal)
        count = int(
            np.clip(_affordable(posterior, proposal) * PILOT_SHARE, LEAST_PILOT, MOST_PILOT)
        )
        sample = _drawn(posterior, proposal, count, rng, tune=True)
        if sample.efficiency > FAIR_EFFICIENCY and sample.pareto_k < GOOD_K:
            break
    return proposal


def _refitted(posterior: Posterior, sample: Sample) -> Proposal:
    """Move toward the weighted moments as far as they can be trusted, and choose the tails."""
    old, d = sample.proposal, sample.points.shape[1]
    z = np.linalg.solve(old.frame.root, (sample.points - old.frame.mean).T).T
    mean = sample.weights @ z
    covariance = ((z - mean).T * sample.weights) @ (z - mean)
    trust = sample.ess / (sample.ess + HALF_TRUST_ESS * d)
    shape = np.eye(d) + trust * sample.ess / (sample.ess + d * d / 4) * (covariance - np.eye(d))
    root, mean = np.linalg.cholesky(shape), trust * mean
    frame = Gaussian.with_any_root(old.frame.at(mean), old.frame.root @ root)
    z = np.linalg.solve(frame.root, (sample.points - frame.mean).T).T
    dofs = HEAVIEST_DOF, USUAL_DOF, USUAL_DOF + d, USUAL_DOF + DOF_A_DIMENSION * d
    choices = [replace(old, frame=frame, dof=dof) for dof in dofs]
    # The variance of the weights under each choice, but for a constant.
    logs = posterior.log_joint(sample.points) + sample.log_weights
    return min(choices, key=lambda choice: np.logaddexp.reduce(logs - choice.log_density(z)))


def _extended(posterior: Posterior, sample: Sample, least: int, rng: np.random.Generator) -> Sample:
    """Draw until the evidence is precise enough, or the budget is spent."""
    most, stage = _affordable(posterior, sample.proposal), Stage("weighing draws")
    while True:
        count = len(sample.weights)
        needed = count * (sample.mcse / WANTED_MCSE) ** 2
        wanted = min(max(least, needed, min(SPARE_FACTOR * needed, SPARE_SHARE * most)), most)
        stage.report(count, max(wanted, count), f"log evidence {sample.log_evidence:,.3f}")
        if wanted <= count:
            return sample
        extra = int(min(OVERSHOOT * wanted - count, MOST_GROWTH * count, MOST_AT_ONCE)) + 2
        more = _drawn(posterior, sample.proposal, extra, rng)
        points = np.concatenate([sample.points, more.points])
        sample = Sample(points, np.append(sample.log_weights, more.log_weights), sample.proposal)
